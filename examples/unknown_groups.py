"""A loop that has no group labels: infer the groups, draw evenly from their cells, and bridge across them."""

import torch
from torch import nn

from elliptic_loss import BrownianBridge, EllipticLoss, infer_groups


def birds(rows, agreement):
    """Ten faint features show the bird. One plain one shows the background, which mostly goes with it."""
    y = torch.randint(2, (rows,))
    background = torch.where(torch.rand(rows) < agreement, y, 1 - y)
    x = torch.cat([0.8 * y[:, None] + torch.randn(rows, 10), 2.0 * background[:, None]], 1)
    return x, y, background


def train(x, y, groups, bridge):
    model = nn.Linear(11, 2)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    criterion, cells = EllipticLoss("cross_entropy", bridge), 2 * y + groups
    for rows in torch.multinomial(1 / cells.bincount()[cells], 300 * 128, replacement=True).split(128):
        optimizer.zero_grad()
        criterion(model, x[rows], y[rows], groups=groups[rows]).backward()
        optimizer.step()
    return model.eval()


@torch.no_grad()
def worst_accuracy(model, x, y, background):
    right, cells = (model(x).argmax(1) == y).float(), 2 * y + background
    return (cells.bincount(right) / cells.bincount()).min().item()


def main():
    torch.manual_seed(0)
    (x, y, _), test = birds(4000, agreement=0.95), birds(4000, agreement=0.5)
    models = {
        "plain": train(x, y, torch.zeros_like(y), BrownianBridge(0.0, num_classes=2, prob=0.0)),
        "inferred": train(x, y, infer_groups(x, y), BrownianBridge(0.5, num_classes=2, pairing="group")),
    }
    return {name: worst_accuracy(model, *test) for name, model in models.items()}


if __name__ == "__main__":
    print(f"Accuracy in the worst group: {main()}")
