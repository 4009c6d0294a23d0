"""A plain PyTorch loop, with σ chosen on validation data and no bridge among the candidates."""

import torch
from torch import nn

from elliptic_loss import BrownianBridge, EllipticLoss


def blobs(rows, wrong=0.0):
    """Three overlapping classes, with a share of the labels drawn at random."""
    y = torch.randint(3, (rows,))
    x = torch.randn(rows, 20) + 3 * torch.eye(3, 20)[y]
    return x, torch.where(torch.rand(rows) < wrong, torch.randint(3, (rows,)), y)


def train(bridge, x, y):
    model = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 3))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    criterion = EllipticLoss("cross_entropy", bridge)
    for _ in range(40):
        for rows in torch.randperm(len(x)).split(64):
            optimizer.zero_grad()
            criterion(model, x[rows], y[rows]).backward()
            optimizer.step()
    return model.eval()


@torch.no_grad()
def accuracy(model, x, y):
    return (model(x).argmax(1) == y).float().mean().item()


def main():
    torch.manual_seed(0)
    training, validation, test = blobs(256, wrong=0.5), blobs(1000, wrong=0.5), blobs(1000)
    # sigma=0 would still mix along straight lines; prob=0 is no bridge.
    bridges = {
        "no bridge": BrownianBridge(sigma=0.0, num_classes=3, prob=0.0),
        "sigma 0.5": BrownianBridge(sigma=0.5, num_classes=3),
        "sigma 2.5": BrownianBridge(sigma=2.5, num_classes=3),
    }
    models = {name: train(bridge, *training) for name, bridge in bridges.items()}
    chosen = max(models, key=lambda name: accuracy(models[name], *validation))
    return chosen, {name: accuracy(model, *test) for name, model in models.items()}


if __name__ == "__main__":
    print("Chose {}. Test accuracy: {}".format(*main()))
