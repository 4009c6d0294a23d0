"""How often each row is drawn as a partner."""

import pytest
import torch

from elliptic_loss import BrownianBridge
from elliptic_loss.bridge.partners import PAIRINGS, draw_partners, squared_distances, take
from elliptic_loss.errors import InputError

DRAWS = 10_000
X = torch.tensor([[0.0, 0.0], [1.0, 0.0], [0.0, 3.0], [4.0, 4.0], [-2.5, 0.5]])
DISTANCE = torch.cdist(X, X)
INVERSE = (1 / DISTANCE).fill_diagonal_(0)
OTHERS = 1 - torch.eye(5)
LABELS, GROUPS = torch.tensor([0, 0, 0, 1, 1]), torch.tensor([7, 3, 3, 7, 7])


def frequencies(pairing, x, y=None, groups=None, weight=None):
    """Draw with each member as one repeat."""
    repeated = [None if part is None else part.expand(DRAWS, *part.shape) for part in (x, y, groups, weight)]
    return torch.eye(len(x))[draw_partners(pairing, *repeated)].mean(0)


def follows(found, mass):
    expected = mass / mass.sum(1, keepdim=True)
    return bool(((found - expected).abs() <= 5 * (expected * (1 - expected) / DRAWS).sqrt() + 1e-6).all())


def test_distance_partners_follow_the_inverse_distance_and_no_other_law():
    found = frequencies("distance", X)
    assert follows(found, INVERSE)
    for wrong in (INVERSE**2, INVERSE.sqrt(), DISTANCE, OTHERS, (1 / torch.cdist(X, X, 1)).fill_diagonal_(0)):
        assert not follows(found, wrong)


@pytest.mark.parametrize(("scale", "offset"), [(1e-8, 0), (1e8, 0), (1, 1e5)])
def test_the_units_and_the_origin_do_not_matter(scale, offset):
    assert follows(frequencies("distance", X * scale + offset), INVERSE)


def test_uniform_partners_are_all_other_rows():
    assert follows(frequencies("uniform", X), OTHERS)


def test_nearest_skips_copies_and_splits_ties():
    found = frequencies("nearest", torch.tensor([[0.0], [0.0], [1.0], [7.0]]))
    assert follows(found, torch.tensor([[0.0, 0, 1, 0], [0, 0, 1, 0], [1, 1, 0, 0], [0, 0, 1, 0]]))


def test_a_copy_gets_no_mass():
    x = X[[0, 0, 1, 2]]
    assert follows(frequencies("distance", x), (1 / torch.cdist(x, x)).nan_to_num(posinf=0))


@pytest.mark.parametrize("width", [1, 7, 3072, 20_001])
def test_distances_are_right_and_copies_are_exactly_zero_at_any_width(width):
    rows = torch.randint(9, (37,))
    x = (torch.linspace(0, 2, 9)[:, None] + torch.rand(9, width) / 5)[rows][None]
    found = squared_distances(x)[0]
    assert torch.equal(found == 0, rows[:, None] == rows)
    torch.testing.assert_close(
        found, torch.cdist(x.double(), x.double())[0].float() ** 2, rtol=1e-2, atol=1e-6
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_distances_of_large_half_images_are_float32_under_autocast(dtype):
    x = (torch.rand(1, 4, 3, 64, 64) * 255).to(dtype)
    with torch.autocast("cpu", dtype=dtype):
        found = squared_distances(x)
    flat = x.flatten(2).double()
    torch.testing.assert_close(found, torch.cdist(flat, flat).float() ** 2, rtol=1e-4, atol=0)


@pytest.mark.parametrize("pairing", PAIRINGS)
def test_equal_rows_draw_uniformly(pairing):
    assert follows(frequencies(pairing, torch.full((5, 2), 0.1), torch.ones(5), torch.ones(5)), OTHERS)


def test_target_partners_share_the_class_or_else_go_by_distance():
    y = torch.tensor([0, 0, 0, 1, 2])
    mass = torch.cat([((y[:, None] == y) * OTHERS)[:3], INVERSE[3:]])
    assert follows(frequencies("target", X, y), mass)


def test_target_partners_follow_a_gaussian_kernel_on_values():
    y = torch.tensor([0.0, 0.1, 0.3, 2.0, 2.2])
    kernel = (-((y[:, None] - y) ** 2) / (2 * (y.std(correction=0) / 4) ** 2)).exp()
    assert follows(frequencies("target", X, y), kernel * OTHERS)


def test_group_partners_have_the_same_label_in_another_group_or_else_go_by_distance():
    crossing = torch.tensor([[0.0, 1, 1, 0, 0], [1, 0, 0, 0, 0], [1, 0, 0, 0, 0]])
    assert follows(frequencies("group", X, LABELS, GROUPS), torch.cat([crossing, INVERSE[3:]]))


def test_group_partners_of_values_have_the_closest_target_in_another_group():
    y = torch.tensor([0.0, 0.1, 5.0, 5.1, 0.0])
    assert follows(frequencies("group", X, y, GROUPS)[[0, 2, 3, 4]], torch.eye(5)[[1, 3, 2, 1]])


def test_a_weight_multiplies_the_mass():
    weight = torch.tensor([1.0, 0.0, 3.0, 2.0, 0.5])
    assert follows(frequencies("distance", X, weight=weight), INVERSE * weight)


@pytest.mark.parametrize("pairing", PAIRINGS)
def test_a_row_of_weight_zero_is_as_good_as_absent(pairing):
    kept = [1, 2, 3, 4]
    found = frequencies(pairing, X, LABELS, GROUPS, torch.tensor([0.0, 1, 1, 1, 1]))
    absent = frequencies(pairing, X[kept], LABELS[kept], GROUPS[kept])
    assert not found[kept, 0].any()
    torch.testing.assert_close(found[1:, 1:], absent, atol=0.03, rtol=0)


@pytest.mark.parametrize("pairing", PAIRINGS)
def test_the_only_row_with_weight_stays_with_itself(pairing):
    assert frequencies(pairing, X, LABELS, GROUPS, torch.eye(5)[2])[2, 2] == 1


def test_weights_split_a_tie_for_nearest():
    found = frequencies("nearest", torch.tensor([[0.0], [2.0], [2.0]]), weight=torch.tensor([1.0, 1, 3]))
    assert follows(found[:1], torch.tensor([[0.0, 1, 3]]))


def test_members_keep_to_their_own_rows():
    x = torch.tensor([[0.0, 1.0, 5.0], [10.0, 14.0, 15.0]])
    assert take(x, draw_partners("nearest", x)).tolist() == [[1, 0, 1], [14, 15, 14]]


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("pairing", ["target", "group"])
def test_the_bridge_keeps_the_class_under_target_and_group_pairing(pairing, one_hot):
    y, groups = torch.arange(32) % 2, torch.arange(32) // 16
    dense = torch.eye(2)[y]
    x_s, y_s = BrownianBridge(0.0, 2, pairing=pairing)(groups.float(), dense if one_hot else y, groups)
    assert torch.equal(y_s, dense)
    assert bool((x_s != groups).all()) == (pairing == "group")


def test_a_function_chooses_the_partners():
    bridge = BrownianBridge(0.0, 4, pairing=lambda x, y: ((y + 1) % 4).int())
    _, y_s = bridge(torch.randn(4, 2), torch.arange(4))
    assert torch.equal(y_s > 0, (torch.eye(4) + torch.eye(4).roll(1, 1)) > 0)


@pytest.mark.parametrize(
    ("pairing", "groups", "message"),
    [
        ("group", None, "groups must be a tensor"),
        ("group", torch.zeros(4), r"shape \(5,\)"),
        (lambda x, y: y.float(), None, "row indices"),
        (lambda x, y: y[:2], None, r"shape \(5,\)"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused(pairing, groups, message):
    with pytest.raises(InputError, match=message):
        BrownianBridge(0.1, 2, pairing=pairing)(X, LABELS, groups)
