from copy import deepcopy

import numpy as np
import pytest
import torch

from elliptic_loss.training import muon
from elliptic_loss.training.muon import Muon, orthogonalised


@pytest.fixture(autouse=True)
def single_precision(monkeypatch):
    monkeypatch.setattr(muon, "mixed_precision", lambda device: torch.autocast("cpu", enabled=False))


@pytest.mark.parametrize("shape", [(3, 6, 20), (3, 20, 6)])
def test_each_members_update_is_close_to_its_polar_factor(shape):
    matrices = (
        torch.randn(shape, generator=torch.Generator().manual_seed(0))
        * torch.tensor([1e-3, 1, 1e3])[:, None, None]
    )
    u, _, v = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalised(matrices) - u @ v, 2).max() < 0.35
    only_scaled = matrices / matrices.norm(dim=(1, 2), keepdim=True)
    assert torch.linalg.matrix_norm(only_scaled - u @ v, 2).min() > 0.6


def test_a_restored_optimiser_goes_on_as_an_unbroken_one():
    def run(restart):
        weights = [torch.nn.Parameter(torch.ones(2, 4, 4)) for _ in range(2)]
        groups = [
            {"params": [each], "muon": first} for each, first in zip(weights, (True, False), strict=True)
        ]
        optimiser = Muon(groups, lr=0.1, fused=True)
        for step, slope in enumerate(torch.randn(6, 2, 4, 4, generator=torch.Generator().manual_seed(0))):
            if step == restart:
                state, optimiser = deepcopy(optimiser.state_dict()), Muon(groups, lr=0.1, fused=True)
                optimiser.load_state_dict(state)
            for each in weights:
                each.grad = slope.clone()
            optimiser.step()
        return torch.stack(weights).detach()

    np.testing.assert_array_equal(whole := run(None), run(3))
    assert (whole[0] - whole[1]).abs().max() > 0.1
