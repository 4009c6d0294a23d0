"""The tuned drift of class labels, away from high loss. It is what keeps wrong labels from being learnt."""

from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from elliptic_loss.bridge.settings import Check, ModuleWithSettings, unchecked

# Running means remember about so many rows.
_MEMORY = 640
# The means have room for so many classes from the start, so that their shape in `state_dict` stays the same.
_CLASSES = 1024


def class_rows(tensor: Tensor) -> Tensor:
    """Return a tensor with classes on axis 1 as (rows × positions, classes)."""
    return tensor if tensor.ndim == 2 else tensor.movedim(1, -1).flatten(0, -2)


def as_two_classes(logit: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Return the logits and targets of a binary head as those of two classes, with the same loss."""
    logit, y = logit.reshape(len(y), -1), y.reshape(-1, 1)
    return functional.pad(logit, (1, 0)).to(y.dtype), torch.cat([1 - y, y], 1)


def log_probabilities(logits: Tensor) -> Tensor:
    # A masked class has logit −∞, and 0·∞ must count as 0.
    return class_rows(logits.detach()).log_softmax(1, dtype=torch.float32).clamp_min_(-1e4)


def running_mean(mean: Tensor, new: Tensor, rows: int) -> Tensor:
    """Update a running mean that starts at 0, and so serves only in ratios. Overflows are skipped."""
    mean = torch.zeros_like(new) if mean.shape != new.shape else mean.to(new)
    return mean.lerp(new.where(new.sum().isfinite(), mean), min(rows / _MEMORY, 0.5))


def weighted_labels(log_p: Tensor, y: Tensor, drift: float | Tensor) -> Tensor:
    """Return y·exp(ξ·KL(y ‖ p)). Here and below, the classes are on the last axis."""
    divergence = torch.xlogy(y, y).addcmul_(y, log_p, value=-1).sum(-1, keepdim=True)
    return y * divergence.clamp_min_(0).mul_(drift).exp_()


def class_scales(means: Tensor) -> Tensor:
    """Return the factors that give each class its weight back, from its `means` (2, classes) without and with
    the weights. A class with few rows takes after the others.
    """
    given, kept = means + means.sum(-1, keepdim=True) / _MEMORY + 1e-30
    return given / kept


def lost_weight(log_p: Tensor, y: Tensor, weighted: Tensor, share: float | Tensor) -> tuple[Tensor, Tensor]:
    """Return the sharpened prediction, and the `share` of its label's lost weight that each row gives it."""
    return (2 * log_p).softmax(-1), (y - weighted).sum(-1, keepdim=True).mul_(share)


class LabelDrift(ModuleWithSettings):
    """Moves class targets away from high loss, with each class keeping its share of the weight.

    A point's label gets the weight w = exp(ξ·KL(y_s ‖ p)) for ξ < 0. At a row itself that is the weight
    p^|ξ| of generalised cross-entropy (Zhang and Sabuncu 2018). It is divided by its running mean in the
    label's class, so that a rare or hard class is not given up, and a batch of one row is weighted too.
    A `share` of the weight 1 − w that the label loses goes to the model's own sharpened prediction.
    """

    checks: ClassVar[dict[str, Check]] = {"class_means": unchecked}

    def __init__(self) -> None:
        super().__init__()
        self.class_means = torch.zeros(2, _CLASSES, device="cpu")
        self._scale: tuple[Tensor | None, Tensor] = None, torch.ones(())

    def forward(
        self, log_p: Tensor, y: Tensor, drift: float | Tensor, share: float | Tensor, observe: bool = True
    ) -> Tensor:
        """Return the targets to score, for log-probabilities and targets of shape (rows, classes)."""
        weighted = weighted_labels(log_p, y, drift)
        classes, (means, scale) = y.shape[1], self._scale
        if observe or self.class_means.shape[1] < classes:
            new = functional.pad(torch.stack([y.mean(0), weighted.mean(0)]), (0, max(_CLASSES - classes, 0)))
            self.class_means = running_mean(self.class_means, new, len(y))
        if means is not self.class_means or scale.shape != (classes,) or scale.device != y.device:
            self._scale = self.class_means, class_scales(self.class_means[:, :classes].to(y))
        targets = weighted * self._scale[1]
        if isinstance(share, Tensor) or share:
            targets = targets.addcmul_(*lost_weight(log_p, y, weighted, share))
        return targets
