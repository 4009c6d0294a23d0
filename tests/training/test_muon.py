from copy import deepcopy

import numpy as np
import pytest
import torch

from elliptic_loss.networks.mlp import MLPConfig
from elliptic_loss.training import optimiser
from elliptic_loss.training.optimiser import Optimiser, orthogonalised
from elliptic_loss.training.recipe import Recipe


@pytest.fixture(autouse=True)
def single_precision(monkeypatch):
    monkeypatch.setattr(optimiser, "training_dtype", lambda device: torch.float32)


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


def network():
    torch.manual_seed(0)
    return MLPConfig(3, 3, 2, (), (4, 4, 1), {}).build(2)


def trained(recipe, restart=None, reference=None):
    members, generator = network(), torch.Generator().manual_seed(0)
    optimiser = Optimiser(members, recipe) if reference is None else reference(members.parameters())
    for step in range(recipe.steps):
        if step == restart:
            state, optimiser = deepcopy(optimiser.tensors()), Optimiser(members, recipe)
            optimiser.restore(state)
        for each in members.parameters():
            each.grad = torch.randn(each.shape, generator=generator)
        if reference is None:
            optimiser.step(step)
        else:
            optimiser.param_groups[0]["lr"] = recipe.learning_rate * recipe.rate_factor(step)
            optimiser.step()
    return torch.cat([each.detach().flatten() for each in members.parameters()])


def test_a_restored_optimiser_goes_on_as_an_unbroken_one():
    whole = trained(recipe := Recipe(6, 8, 0.1, muon_rate=0.1))
    np.testing.assert_array_equal(whole, trained(recipe, restart=3))
    assert (whole - trained(Recipe(6, 8, 0.1))).abs().max() > 0.1


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("adamw", lambda weights: torch.optim.AdamW(weights, betas=(0.9, 0.95), weight_decay=0.3)),
        ("adam", lambda weights: torch.optim.Adam(weights, weight_decay=0.3)),
        ("sgd", lambda weights: torch.optim.SGD(weights, momentum=0.9, weight_decay=0.3)),
    ],
)
def test_the_other_optimisers_are_torchs(name, reference):
    recipe = Recipe(6, 8, 0.1, 0.3, name, uniform=True)
    np.testing.assert_allclose(trained(recipe, restart=2), trained(recipe, reference=reference), atol=1e-5)
