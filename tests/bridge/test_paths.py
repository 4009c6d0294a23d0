"""The law of the times and the points."""

import pytest
import torch
from scipy import stats

from elliptic_loss import BrownianBridge
from elliptic_loss.bridge.partners import take
from elliptic_loss.bridge.paths import bridge_points, draw_times, straight_line

DRAWS = 40_000
SIGMAS = torch.tensor([0.5, 2.0])
# Two members, each with two rows of two coordinates that are each other's partners.
ENDS = torch.tensor([[[1.0, -2.0], [4.0, 0.0]], [[0.0, 3.0], [-5.0, 1.0]]])


def broken_parts(sampler, times):
    """Name the parts of the bridge's law that the sampler misses by over five standard errors."""
    t = torch.tensor(times)
    partner = (torch.arange(DRAWS) ^ 1).expand(2, -1)
    z = ENDS.repeat(1, DRAWS // 2, 1)
    points = sampler(z, partner, t[None, :, None].repeat(2, 1, DRAWS), SIGMAS)
    share = t[:, None, None]
    mean = (1 - share) * z[:, None] + share * ENDS.flip(1).repeat(1, DRAWS // 2, 1)[:, None]
    noise = (points - mean) / SIGMAS[:, None, None, None]
    kernel = torch.minimum(t[:, None], t) * (1 - torch.maximum(t[:, None], t))
    expected = torch.kron(kernel, torch.eye(2))
    variance, broken = expected.diagonal(), set()
    for member in noise:
        columns = member.movedim(1, -1).flatten(0, 1)
        error = ((variance[:, None] * variance + expected**2) / DRAWS).sqrt()
        off = (columns.cov() - expected).abs() > 5 * error
        checks = {
            "mean": (columns[:, ::2].mean(1).abs() > 5 * (2 * variance / DRAWS).sqrt()).any(),
            "variance": off.diagonal().any(),
            "covariance": off.triu(1).any(),
            "normality": stats.normaltest(columns[0].double()).pvalue < 1e-6,
            "independence": columns[0].view(-1, 2).T.corrcoef()[0, 1].abs() > 5 / (DRAWS / 2) ** 0.5,
        }
        broken |= {name for name, failed in checks.items() if failed}
    return broken


@pytest.mark.parametrize("times", [[0.3], [0.999], [0.1, 0.35, 0.6, 0.95]])
def test_points_follow_the_bridge_law_with_a_sigma_per_member(times):
    assert broken_parts(bridge_points, times) == set()


def sampler_with(deviation, noise=torch.randn_like):
    def sampler(z, partner, s, sigma):
        line = straight_line(z, partner, s)
        return line + (sigma[:, None, None] * deviation(s))[..., None] * noise(line)

    return sampler


def width(s):
    return (s * (1 - s)).sqrt()


WRONG = {
    "backwards": (lambda z, j, s, sigma: bridge_points(take(z, j), j, s, sigma), [0.3], "mean"),
    "one sigma for all": (lambda z, j, s, sigma: bridge_points(z, j, s, 0.5), [0.3], "variance"),
    "no square root": (sampler_with(lambda s: s * (1 - s)), [0.3], "variance"),
    "free motion": (sampler_with(torch.sqrt), [0.3], "variance"),
    "constant noise": (sampler_with(lambda s: torch.full_like(s, 6**-0.5)), [0.3], "variance"),
    "a new path per step": (sampler_with(width), [0.3, 0.6], "covariance"),
    "one draw per path": (
        sampler_with(width, lambda z: torch.randn_like(z[:, :1])),
        [0.3, 0.6],
        "covariance",
    ),
    "one draw per point": (sampler_with(width, lambda z: torch.randn_like(z[..., :1])), [0.3], "covariance"),
    "uniform noise": (
        sampler_with(width, lambda z: (torch.rand_like(z) - 0.5) * 12**0.5),
        [0.3],
        "normality",
    ),
    "rows share noise": (
        sampler_with(width, lambda z: torch.randn_like(z[:, :, ::2]).repeat_interleave(2, 2)),
        [0.3],
        "independence",
    ),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_sampler_fails_the_same_check(name):
    sampler, times, part = WRONG[name]
    assert part in broken_parts(sampler, times)


@pytest.mark.parametrize("steps", [1, 4])
def test_each_step_is_uniform_on_its_own_part_of_the_interval(steps):
    s = draw_times(torch.zeros(1, 5000, dtype=torch.long), steps)[0]
    for k in range(steps):
        assert stats.kstest(s[k], "uniform", (k / steps, 1 / steps)).pvalue > 1e-3


def test_each_member_bridges_its_own_share_of_whole_rows():
    prob = torch.tensor([0.0, 0.3, 1.0])
    moved = draw_times(torch.zeros(3, 10_000, dtype=torch.long), 3, prob) > 0
    assert torch.equal(moved.any(1), moved.all(1))
    assert moved[:, 0].float().mean(1).tolist() == [0, pytest.approx(0.3, abs=0.02), 1]


@pytest.mark.parametrize("steps", [1, 3])
def test_a_path_from_the_start_begins_exactly_at_its_row(steps):
    z, partner = torch.randn(2, 6, 3), torch.randint(6, (2, 6))
    points = bridge_points(z, partner, draw_times(partner, steps, from_start=True), SIGMAS)
    assert points.shape == (2, steps + 1, 6, 3)
    assert torch.equal(points[:, 0], z)
    assert (points[:, 1] != z).all()


@pytest.mark.parametrize("steps", [1, 3])
def test_x_and_y_share_the_time_and_each_has_its_own_sigma(steps):
    # The first column of y runs so far that, noise or not, it tells the time.
    x = torch.tensor([[0.0], [6.0]]).repeat(10_000, 1)
    y = torch.cat([x * 1e4, -x], 1)
    bridge = BrownianBridge(2.0, sigma_y=0.5, steps=steps, pairing=lambda x, y: torch.arange(len(x)) ^ 1)
    x_s, y_s = bridge(x, y)
    line = y_s[:, 0] / 1e4
    inside = (line > 0.1) & (line < 5.9)
    noise = (torch.stack([(x_s[:, 0] - line) / 2, (y_s[:, 1] + line) / 0.5]) / width(line / 6))[:, inside]
    torch.testing.assert_close(noise.cov(), torch.eye(2), atol=0.05, rtol=0)


def test_no_noise_and_uniform_partners_is_mixup_with_alpha_one():
    x, bridge = torch.randn(5, 3), BrownianBridge(0.0, num_classes=5, pairing="uniform", steps=1)
    x_s, y_s = map(torch.stack, zip(*[bridge(x, torch.arange(5)) for _ in range(600)], strict=True))
    torch.testing.assert_close(x_s, y_s @ x)
    assert ((y_s > 0).sum(2) == 2).all()
    assert stats.kstest(y_s.diagonal(dim1=1, dim2=2).flatten(), stats.beta(1, 1).cdf).pvalue > 1e-3
    assert stats.chisquare((y_s > 0).sum(0)[~torch.eye(5, dtype=torch.bool)], ddof=4).pvalue > 1e-3
