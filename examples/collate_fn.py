"""Bridges drawn in a DataLoader's workers, so that the training step stays as it is."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, default_collate

from elliptic_loss import BrownianBridge

bridge = BrownianBridge(sigma=0.5, num_classes=2)


def collate(rows):
    return bridge(*default_collate(rows))


def training_loader(dataset):
    # The loader seeds torch apart in each worker and each epoch, and the bridge draws from torch.
    # Workers hold their own copy of the bridge, so give validation a loader without this collate_fn.
    return DataLoader(dataset, batch_size=32, shuffle=True, num_workers=2, collate_fn=collate)


def main():
    torch.manual_seed(0)
    x = torch.randn(712, 4)
    y = (x[:, 0] > x[:, 1]).long()
    model = nn.Linear(4, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    loader = training_loader(TensorDataset(x[:512], y[:512]))
    for _ in range(2):
        for points, targets in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(points), targets).backward()
            optimizer.step()
    return (model(x[512:]).argmax(1) == y[512:]).float().mean().item()


if __name__ == "__main__":
    print(f"Accuracy: {main():.2f}")
