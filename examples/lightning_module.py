"""Lightning: one criterion for both steps, since validation puts the module in eval()."""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from elliptic_loss import BrownianBridge, EllipticLoss


class Classifier(lightning.LightningModule):
    def __init__(self, seed=0):
        super().__init__()
        self.seed = seed
        self.network = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2))
        self.criterion = EllipticLoss("cross_entropy", BrownianBridge(sigma=0.5, num_classes=2))

    def on_train_start(self):
        # seed_everything gives every rank the same seed, and so the same noise.
        torch.manual_seed(self.seed + self.global_step * self.trainer.world_size + self.global_rank)

    def training_step(self, batch):
        return self.criterion(self.network, *batch)

    def validation_step(self, batch):
        self.log("val_loss", self.criterion(self.network, *batch), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=0.01)


def main():
    torch.manual_seed(0)
    x = torch.randn(712, 4)
    y = (x[:, 0] > x[:, 1]).long()
    training, validation = TensorDataset(x[:512], y[:512]), TensorDataset(x[512:], y[512:])
    module = Classifier()
    trainer = lightning.Trainer(
        max_epochs=3, accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False
    )
    trainer.fit(module, DataLoader(training, 32, shuffle=True), DataLoader(validation, 50))
    return module, validation, trainer.callback_metrics["val_loss"].item()


if __name__ == "__main__":
    print(f"Validation loss: {main()[2]:.3f}")
