"""Moving over from timm's Mixup: one criterion replaces the mixing function and its soft-target loss."""

import timm
import torch

from elliptic_loss import EllipticLoss


def images(rows):
    """Noise, tinted red, green or blue by class."""
    y = torch.randint(3, (rows,))
    return 0.7 * torch.rand(rows, 3, 16, 16) + 0.3 * torch.eye(3)[y][:, :, None, None], y


def main():
    torch.manual_seed(0)
    # With pretrained=True the criterion would notice, and leave the pixels alone.
    model = timm.create_model("test_resnet", num_classes=3)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.003)
    criterion = EllipticLoss("cross_entropy", held_out=images(64))
    for _ in range(40):
        x, y = images(15)
        optimizer.zero_grad()
        # Before: x, y = mixup_fn(x, y), and then SoftTargetCrossEntropy()(model(x), y)
        criterion(model, x, y).backward()
        optimizer.step()
    x, y = images(100)
    with torch.no_grad():
        return (model.eval()(x).argmax(1) == y).float().mean().item()


if __name__ == "__main__":
    print(f"Accuracy: {main():.2f}")
