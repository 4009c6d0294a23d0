"""Criteria that are written for hard labels, which a point on a bridge does not have."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from elliptic_loss.bridge.losses import Loss, PerRow, negative_log_likelihood
from elliptic_loss.errors import InputError, setting

_FOR_CLASSES = (
    'Use "cross_entropy" on logits, nn.NLLLoss(reduction="none") on log-probabilities, or a function that '
    "weights each class's loss by its probability in the targets."
)
_TORCH_LOSS = nn.modules.loss._Loss  # noqa: SLF001 - their only common base
_FOR_SIGNS = 'Use "bce" on logits, with labels of 0 and 1.'
# Some of these take a label between two others without complaint, and return a number that means nothing.
_WAYS_OUT = {
    (nn.MultiMarginLoss, functional.multi_margin_loss): _FOR_CLASSES,
    (nn.MultiLabelMarginLoss, functional.multilabel_margin_loss): _FOR_SIGNS,
    (nn.HingeEmbeddingLoss, functional.hinge_embedding_loss): _FOR_SIGNS,
    (nn.SoftMarginLoss, functional.soft_margin_loss): _FOR_SIGNS,
    (nn.CTCLoss, functional.ctc_loss): _FOR_CLASSES,
}


def for_soft_labels(loss: PerRow, ignore_index: int) -> Loss:
    """Return a user's loss in a form that takes soft labels, or refuse one that is known to have none."""
    function = loss.func if isinstance(loss, partial) else loss
    for (module, twin), way_out in _WAYS_OUT.items():
        if isinstance(loss, module) or function is twin:
            raise _needs_hard_labels(module.__name__, way_out)
    if function is functional.nll_loss:
        raise _needs_hard_labels("nll_loss", _FOR_CLASSES)
    if isinstance(loss, nn.NLLLoss | nn.CrossEntropyLoss):
        # torch's cross-entropy refuses to ignore a class of soft labels, even the one that the bridge does.
        harmless = (-100, ignore_index) if isinstance(loss, nn.NLLLoss) or ignore_index < 0 else (-100,)
        if loss.ignore_index not in harmless:
            raise InputError(f"Give {setting('ignore_index', loss.ignore_index)} to the bridge alone.")
    if type(loss) is nn.CrossEntropyLoss:
        return Loss(loss, "class")
    if type(loss) is not nn.NLLLoss:
        from_torch = (
            isinstance(loss, _TORCH_LOSS) or getattr(function, "__module__", None) == functional.__name__
        )
        return Loss(loss, takes_tensor=from_torch)
    if loss.reduction != "none":
        raise InputError('The loss must give one value per row. Use nn.NLLLoss(reduction="none").')
    return Loss(partial(_soft_nll, loss), "class")


def refuse_if_written_for_indices(loss: PerRow, output: Tensor, y: Tensor, error: Exception) -> None:
    """Explain a loss's `error` on class probabilities, if it runs on class indices."""
    if isinstance(error, InputError | torch.OutOfMemoryError) or output.shape != y.shape:
        return
    try:
        loss(output.detach(), y.argmax(1))
    except (RuntimeError, IndexError, ValueError):
        return
    raise _needs_hard_labels("The loss", _FOR_CLASSES) from error


def _soft_nll(module: nn.NLLLoss, log_p: Tensor, y: Tensor) -> Tensor:
    if module.weight is not None:
        y = y * module.weight.view(-1, *[1] * (y.ndim - 2))
    return negative_log_likelihood(log_p, y)


def _needs_hard_labels(name: str, way_out: str) -> InputError:
    return InputError(f"{name} needs hard labels, but on a bridge each label is a mix of two. {way_out}")
