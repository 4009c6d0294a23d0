"""The Muon optimiser (Jordan et al. 2024), for weights with a member axis, which torch's own refuses."""

from typing import Any

import torch
from torch import Tensor

from elliptic_loss.networks.devices import mixed_precision

_MOMENTUM = 0.9
# Orthogonalising costs more than a batch's gradient does, and loses little by waiting for two.
_EVERY, _ITERATIONS = 2, 4


def orthogonalised(matrices: Tensor) -> Tensor:
    """Bring the larger singular values of each matrix (M, a, b) close to 1, by Newton–Schulz iterations.

    >>> sizes = torch.linalg.svdvals(orthogonalised(torch.diag(torch.tensor([20.0, 5.0, 1.0]))[None]).float())
    >>> bool(((sizes > 0.6) & (sizes < 1.25)).all())
    True
    """
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-20)
    x = x.mT if tall else x
    with mixed_precision(x.device):
        for _ in range(_ITERATIONS):
            gram = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


class Muon(torch.optim.AdamW):
    """AdamW, except that the groups marked "muon" move along their orthogonalised momentum."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in (group for group in self.param_groups if group["muon"]):
            for weights in group["params"]:
                if not (state := self.state[weights]):
                    state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(weights))
                state["momentum"].lerp_(weights.grad, 1 - _MOMENTUM)
                # A fused AdamW would keep a restored count on the device, where reading it waits.
                state["step"] = state["step"].cpu() + 1
                if state["step"] % _EVERY == 0:
                    update = orthogonalised(state["momentum"].lerp(weights.grad, 1 - _MOMENTUM))
                    weights.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])
                weights.grad = None  # AdamW passes over these.
        super().step()
