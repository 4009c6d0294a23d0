"""The direction of the Muon optimiser (Jordan et al. 2024), for weights with a member axis."""

import torch
from torch import Tensor

from elliptic_loss.networks.devices import training_dtype

# Each odd quintic is the one closest to 1 on the range that the last leaves (Amsel et al. 2025). Together
# they take 0.01 to 1 into 0.71 to 1.29, with a little room for rounding.
_QUINTICS = ((7.9424, -22.2873, 15.8239), (3.5875, -2.5845, 0.4893), (2.6604, -1.9134, 0.4194))


def orthogonalised(matrices: Tensor) -> Tensor:
    """Bring the larger singular values of each matrix (M, a, b) close to 1, by Newton–Schulz iterations.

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
