"""The optimisers of a recipe, for all members at once.

torch's own classes refuse Muon's member axis, and building one imports its compiler, which takes longer than
a small fit. So this calls their functional forms.
"""

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from elliptic_loss.networks.devices import training_dtype
from elliptic_loss.networks.members import Members
from elliptic_loss.training.recipe import Recipe

# Each odd quintic is the one closest to 1 on the range that the last leaves (Amsel et al. 2025). Together
# they take 0.01 to 1 into 0.71 to 1.29, with a little room for rounding.
_QUINTICS = ((7.9424, -22.2873, 15.8239), (3.5875, -2.5845, 0.4893), (2.6604, -1.9134, 0.4194))
_MOMENTUM = 0.9
# Orthogonalising costs more than a batch's gradient does, and loses little by waiting for two.
_MUON_EVERY = 2


def orthogonalised(matrices: Tensor) -> Tensor:
    """Bring the larger singular values of each matrix (M, a, b) close to 1, by Newton–Schulz iterations.

    This is the direction of Muon (Jordan et al. 2024).

    >>> sizes = torch.linalg.svdvals(orthogonalised(torch.diag(torch.tensor([20.0, 5.0, 1.0]))[None]).float())
    >>> bool(((sizes > 0.6) & (sizes < 1.25)).all())
    True
    """
    tall, sizes = matrices.shape[1] > matrices.shape[2], matrices.norm(dim=(1, 2), keepdim=True)
    x = matrices.to(training_dtype(matrices.device), copy=True)
    x.mul_(sizes.clamp_min(1e-20).reciprocal().to(x.dtype))
    for a, b, c in _QUINTICS:
        gram = x.mT @ x if tall else x @ x.mT
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        x = x @ factor if tall else factor @ x
    return x


class Optimiser:
    """AdamW with Muon for the hidden weights, or plain Adam or SGD, as the `recipe` says."""

    def __init__(self, network: Members, recipe: Recipe) -> None:
        self._recipe = recipe
        self._groups: dict[tuple[float, float, bool], list[Tensor]] = {}
        for name, parameter in network.named_parameters():
            muon = recipe.muon_rate > 0 and network.is_hidden_weight(name)
            rate, decay = (1.0, 1.0) if recipe.uniform else network.rates(name)
            self._groups.setdefault((rate, decay, muon), []).append(parameter)
        # Checkpoints number the parameters in this order.
        self._moments: dict[Tensor, dict[str, Tensor]] = {
            parameter: {} for group in self._groups.values() for parameter in group
        }

    @torch.no_grad()
    def step(self, step: int) -> None:
        """Take the step with this number along the gradients, and clear them."""
        recipe, factor = self._recipe, self._recipe.rate_factor(step)
        for (rate, decay, muon), group in self._groups.items():
            gradients = {weights: weights.grad for weights in group if weights.grad is not None}
            if muon:
                moves = (step + 1) % _MUON_EVERY == 0
                self._muon(
                    gradients, factor * rate * recipe.muon_rate, decay * recipe.weight_decay / 2, moves
                )
            elif gradients:
                update = self._sgd if recipe.optimizer == "sgd" else self._adam
                update(gradients, factor * rate * recipe.learning_rate, decay * recipe.weight_decay)
            for weights in group:
                weights.grad = None

    def _kept(self, name: str, group: dict[Tensor, Tensor]) -> list[Tensor]:
        """Return one moment of each parameter. It starts at zero."""
        for weights in group:
            if name not in self._moments[weights]:
                zeros = weights.new_zeros(()) if name == "step" else torch.zeros_like(weights)
                self._moments[weights][name] = zeros
        return [self._moments[weights][name] for weights in group]

    def _muon(self, gradients: dict[Tensor, Tensor], rate: float, decay: float, moves: bool) -> None:
        for (weights, gradient), momentum in zip(
            gradients.items(), self._kept("momentum", gradients), strict=True
        ):
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            if moves:
                # The gradient's memory is used again, since on a CPU new memory costs more than the sums.
                direction = gradient.copy_(orthogonalised(gradient.lerp_(momentum, _MOMENTUM)))
                weights.mul_(1 - rate * decay).sub_(direction, alpha=rate)

    def _adam(self, gradients: dict[Tensor, Tensor], rate: float, decay: float) -> None:
        decoupled = self._recipe.optimizer == "adamw"
        adam(
            list(gradients),
            list(gradients.values()),
            self._kept("exp_avg", gradients),
            self._kept("exp_avg_sq", gradients),
            [],
            self._kept("step", gradients),
            fused=True,
            decoupled_weight_decay=decoupled,
            amsgrad=False,
            beta1=_MOMENTUM,
            beta2=0.95 if decoupled else 0.999,
            lr=rate,
            weight_decay=decay,
            eps=1e-8,
            maximize=False,
        )

    def _sgd(self, gradients: dict[Tensor, Tensor], rate: float, decay: float) -> None:
        sgd(
            list(gradients),
            list(gradients.values()),
            list(self._kept("momentum_buffer", gradients)),
            weight_decay=decay,
            momentum=_MOMENTUM,
            lr=rate,
            dampening=0.0,
            nesterov=False,
            maximize=False,
        )

    def tensors(self) -> dict[str, Tensor]:
        return {f"{i}/{name}": t for i, own in enumerate(self._moments.values()) for name, t in own.items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        parameters = list(self._moments)
        for key, values in tensors.items():
            index, name = key.split("/")
            weights = parameters[int(index)]
            # The fused kernel reads a moment in its parameter's memory layout.
            like = weights.new_empty(()) if name == "step" else torch.empty_like(weights)
            self._moments[weights][name] = like.copy_(values)
