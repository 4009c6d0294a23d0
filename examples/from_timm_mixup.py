"""Moving over from timm's Mixup: one line changes, and the soft-target loss stays."""

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.loss import SoftTargetCrossEntropy

from elliptic_loss import BrownianBridge

MEAN = torch.tensor(IMAGENET_DEFAULT_MEAN)[:, None, None]
STD = torch.tensor(IMAGENET_DEFAULT_STD)[:, None, None]

# Before: mixup_fn = timm.data.Mixup(mixup_alpha=1.0, num_classes=3)
# Mixup smooths labels by 0.1 unless told otherwise; the bridge does so only if asked.
# σ is in the units of x, so 0.1 on pixels in [0, 1] is 0.1 / std on normalised ones.
mixup_fn = BrownianBridge(sigma=0.1 / STD.mean().item(), num_classes=3, label_smoothing=0.1)


def images(rows):
    """Normalised noise, tinted red, green or blue by class."""
    y = torch.randint(3, (rows,))
    pixels = 0.7 * torch.rand(rows, 3, 16, 16) + 0.3 * torch.eye(3)[y][:, :, None, None]
    return (pixels - MEAN) / STD, y


def main():
    torch.manual_seed(0)
    model = timm.create_model("test_resnet", num_classes=3)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.003)
    loss_fn = SoftTargetCrossEntropy()
    for _ in range(30):
        # The batch may be odd, and x is not overwritten.
        x, y = mixup_fn(*images(15))
        optimizer.zero_grad()
        loss_fn(model(x), y).backward()
        optimizer.step()
    x, y = images(100)
    with torch.no_grad():
        return (model.eval()(x).argmax(1) == y).float().mean().item()


if __name__ == "__main__":
    print(f"Accuracy: {main():.2f}")
