"""A plain PyTorch loop on digits with wrong labels. Only the criterion differs between the two runs."""

import torch
from sklearn.datasets import load_digits
from torch import nn

from elliptic_loss import EllipticLoss


def digits():
    """Return training, held-out and test rows. In the first two, 45% of the labels are drawn anew."""
    x, y = map(torch.tensor, load_digits(return_X_y=True))
    x, given = x.float() / 16, torch.where(torch.rand(len(y)) < 0.45, torch.randint(10, y.shape), y)
    training, held_out, test = torch.randperm(len(y)).split([1000, 150, 647])
    return (x[training], given[training]), (x[held_out], given[held_out]), (x[test], y[test])


def train(criterion, x, y):
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.003)
    for _ in range(80):
        for rows in torch.randperm(len(x)).split(64):
            optimizer.zero_grad()
            criterion(model, x[rows], y[rows]).backward()
            optimizer.step()
    return model.eval()


def main():
    torch.manual_seed(0)
    training, held_out, (x, y) = digits()
    criteria = {
        "plain": lambda model, x, y: nn.functional.cross_entropy(model(x), y),
        "elliptic": EllipticLoss("cross_entropy", held_out=held_out),
    }
    models = {name: train(criterion, *training) for name, criterion in criteria.items()}
    return {name: (model(x).argmax(1) == y).float().mean().item() for name, model in models.items()}


if __name__ == "__main__":
    print(f"Test accuracy: {main()}")
