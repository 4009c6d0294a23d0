"""Lightning: one criterion for both steps. Its tuned state goes into the module's checkpoints."""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from elliptic_loss import EllipticLoss


class Classifier(lightning.LightningModule):
    def __init__(self, held_out=None):
        super().__init__()
        self.network = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2))
        self.criterion = EllipticLoss("cross_entropy", held_out=held_out)

    def training_step(self, batch):
        self.log_dict(self.criterion.stats)
        return self.criterion(self.network, *batch)

    def validation_step(self, batch):
        self.log("val_loss", self.criterion(self.network, *batch), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=0.01)


def main():
    torch.manual_seed(0)
    x = torch.randn(712, 4)
    y = (x[:, 0] > x[:, 1]).long()
    training = DataLoader(TensorDataset(x[:512], y[:512]), 32, shuffle=True)
    validation = DataLoader(TensorDataset(x[512:], y[512:]), 50)
    module = Classifier(held_out=validation)
    trainer = lightning.Trainer(
        max_epochs=3, accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False
    )
    trainer.fit(module, training, validation)
    return trainer, validation.dataset


if __name__ == "__main__":
    print(main()[0].callback_metrics)
