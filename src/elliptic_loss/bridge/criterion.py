"""The criterion for a PyTorch loop."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from elliptic_loss.bridge.checks import check_values, per_row
from elliptic_loss.bridge.hard_labels import for_soft_labels
from elliptic_loss.bridge.losses import NAMED_LOSSES, PerRow, class_weighted, same_but_for_ones
from elliptic_loss.bridge.objective import bridge_integral
from elliptic_loss.bridge.targets import checked_target
from elliptic_loss.bridge.transform import BrownianBridge
from elliptic_loss.bridge.weights import WEIGHTINGS, Tilt
from elliptic_loss.errors import InputError, check_choice, check_number


class EllipticLoss(nn.Module):
    """The mean loss of a model along Brownian bridges between the rows of a batch.

    L = E ∫₀¹ w(s)·ℓ(f(X_s), y_s) ds (Hasan et al. 2025)

    The model is called once. If it, the bridge or this criterion is in `eval()`, the result is the
    plain loss on the rows as they are.

    Args:
        loss: `"cross_entropy"`, `"bce"` (both on logits), `"mse"`, `nn.NLLLoss(reduction="none")`, or a
            function of (output, float targets) that returns one value per row.
        bridge: The bridges to draw.
        drift: ξ, how strongly the weights w lean towards high loss. At 0 all weights are equal.
        weighting: `"kl"` for w = exp(ξ·KL(y_s ‖ f(X_s))), which costs nothing extra, or `"girsanov"`
            for the paper's density, which needs the input gradient and several `steps`.
        weight: A weight for each class of `"cross_entropy"` or each label of `"bce"`, as in torch's losses.

    Examples:
        >>> model = nn.Linear(4, 3)
        >>> criterion = EllipticLoss("cross_entropy", BrownianBridge(sigma=0.5, num_classes=3))
        >>> criterion(model, torch.randn(16, 4), torch.randint(3, (16,))).backward()
        >>> model.weight.grad.shape
        torch.Size([3, 4])
    """

    weight: Tensor | None

    def __init__(
        self,
        loss: str | PerRow,
        bridge: BrownianBridge,
        drift: float = 0.0,
        *,
        weighting: str = "kl",
        weight: Tensor | Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(bridge, BrownianBridge):
            raise InputError(f"bridge must be a BrownianBridge, but is {bridge!r}.")
        if callable(loss):
            self.loss = for_soft_labels(loss, bridge.ignore_index)
        else:
            self.loss = NAMED_LOSSES[check_choice("loss", loss, NAMED_LOSSES)]
        # Registered, so that a loss module's own buffers follow .to(device).
        self.loss_module = loss if isinstance(loss, nn.Module) else None
        self.bridge = bridge
        self.drift = check_number("drift", drift)
        self.weighting = check_choice("weighting", weighting, WEIGHTINGS)
        bridge.check_kind(self.loss.target)
        self.register_buffer("weight", None if weight is None else _checked_weight(weight, loss))

    def forward(
        self,
        model: Callable[[Tensor], Tensor],
        x: Tensor,
        y: Tensor,
        groups: Tensor | None = None,
        sample_weight: Tensor | None = None,
    ) -> Tensor:
        """Draw the bridges of a batch, call the model on their points, and return its mean loss.

        Args:
            model: A module or function from a batch of inputs to a tensor of logits or values.
            x: Float inputs of shape (B, ...).
            y: Class indices, class probabilities, multi-label targets or values, of shape (B, ...).
            groups: Each row's group code, of shape (B,). Only `pairing="group"` reads it.
            sample_weight: Weights of shape (B,). A row of weight w counts as w copies of itself.

        Returns:
            The loss, as a scalar tensor.

        Examples:
            >>> criterion = EllipticLoss("mse", BrownianBridge(sigma=0.5)).eval()
            >>> x, y = torch.tensor([[1.0], [3.0]]), torch.zeros(2)
            >>> criterion(nn.Identity(), x, y, sample_weight=torch.tensor([3.0, 1.0]))
            tensor(3.)
        """
        bridge, loss = self.bridge, self.loss
        if self.weight is not None and isinstance(y, Tensor):
            loss = class_weighted(loss, self.weight, not y.is_floating_point())
        kind, y = bridge.read_batch(x, y, self.loss.target, defer=True)
        weight = bridges = tilt = None
        if sample_weight is not None:
            weight = per_row("sample_weight", sample_weight, x).float()
            check_values((weight >= 0) & (weight < torch.inf), "sample_weight must be finite and at least 0.")
        if self.training and bridge.training and getattr(model, "training", True):
            if self.drift and (self.weighting != "girsanov" or torch.is_grad_enabled()):
                tilt = Tilt(self.drift, self.weighting, bridge.sigma, bridge.sigma_y)
            bridges = bridge.draw(x, y, kind, groups, weight, tilt is not None and tilt.from_start)

        def forward(points: Tensor) -> tuple[Tensor, Tensor]:
            output = model(points.flatten(0, 2))
            if not isinstance(output, Tensor):
                raise InputError(
                    f"The model must return a tensor, but returned {type(output).__name__}. Wrap it in a "
                    "module that returns the logits."
                )
            classes = bridge.num_classes or (output.shape[1] if output.ndim > 1 else 1)
            # Only the output tells integer one-hot rows from a label per position.
            one_hot = y.ndim == 2 and not y.is_floating_point() and math.prod(output.shape[1:]) == classes
            dense = bridge.dense(checked_target(y, kind, classes) if one_hot else y, classes)
            targets = dense if bridges is None else bridge.targets(dense, kind, bridges)
            # A user's loss would broadcast (B, 1) against (B,).
            if output.shape != targets.shape and same_but_for_ones(output, targets):
                output = output.reshape(targets.shape)
            return output, targets

        if bridges is None:
            points, s = x[None, None], torch.zeros(1, 1, len(x), device=x.device)
        else:
            points, s = bridges.x, bridges.s
        return bridge_integral(loss, forward, points, s, tilt, weight, kind == "class").squeeze(0)


def _checked_weight(weight: Tensor | Sequence[float], loss: str | PerRow) -> Tensor:
    if loss not in ("cross_entropy", "bce"):
        raise InputError(
            'weight is for the classes of "cross_entropy" and "bce". Give a loss of your own its weights '
            "itself, and weight rows by sample_weight."
        )
    rule = "weight must hold one finite number of at least 0 for each class."
    try:
        values = torch.as_tensor(weight, dtype=torch.float32).detach().clone()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(rule) from error
    if values.ndim != 1 or not ((values >= 0) & values.isfinite()).all():
        raise InputError(rule)
    return values
