"""How long and how fast to train. Every method gets the same recipe."""

import math

from msgspec.structs import replace

from elliptic_loss.errors import check_count
from elliptic_loss.stored import Record


class Recipe(Record):
    """The optimiser's settings, and when candidates are judged."""

    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0
    # "adamw" follows the schedule below. "adam" and "sgd" keep a constant rate, as published protocols do.
    optimizer: str = "adamw"
    # How many times the members are scored on held-out rows; each keeps its best weights.
    checks: int = 12
    # After this check, only the `survivors` best candidates and the mildest one go on.
    drop_after: int | None = None
    survivors: int = 2
    # At the n-th check before that, a candidate stops if the best bridge is ahead by this share over n.
    hopeless: float | None = None
    # Whether the candidates of a fold share their partners, times and noise, as they do their rows.
    shares_draws: bool = False
    # The most candidates that one model blends.
    blend: int = 3
    # The weights that are scored and kept are a running mean over about this share of the steps so far
    # (Polyak and Juditsky 1992).
    averaging: float = 0.25
    accumulate: int = 1
    # With a rate, "adamw" leaves the weights of hidden layers to Muon.
    muon_rate: float = 0.0
    # Whether the worst cell is judged with room for its luck. A stored run keeps the rule that it began with.
    allows_for_luck: bool = False
    # Published protocols give every parameter the same rate and decay.
    uniform: bool = False
    # The shares of the steps between which a method's first model has its errors noted, and its own rate.
    first_stage: tuple[float, float] = (0.0, 0.2)
    first_stage_rate: float | None = None

    def rate_factor(self, step: int) -> float:
        """Warm up over the first twentieth, then fall to zero along a cosine."""
        if self.optimizer != "adamw":
            return 1.0
        done = (step + 1) / (self.steps + 1)
        return min(20 * done, 1.0) * (1 + math.cos(math.pi * done)) / 2

    def average_share(self, step: int) -> float:
        """Return how far the running mean moves towards the weights. It moves every few steps only."""
        every = 4 if self.averaging * step >= 8 else 1
        return every / max(self.averaging * step, 1) if step % every == 0 else 0.0


def table_folds(rows: int) -> int:
    return 5 if rows < 10_000 else 4 if rows < 50_000 else 3


def table_recipe(rows: int, epochs: int | None = None, wide: bool = False) -> Recipe:
    """For members that train on `rows` rows each. Small tables get many passes, and large ones few."""
    batch_size = min(max(rows // 2, 8), 128) if rows < 15_000 else 256 if rows < 60_000 else 512
    steps = max(45 * rows ** (1 / 3), 6 * rows / batch_size) if epochs is None else epochs * rows / batch_size
    # Most of a step's cost is the same for any batch, and a larger one keeps more cores busy. But on an
    # embedding, or another `wide` table, fewer steps learn less.
    factor, rate = (2, 1.5) if rows >= 2_000 and epochs is None and not wide else (1, 1.0)
    recipe = Recipe(
        math.ceil(steps / factor), factor * batch_size, rate * 1e-2, weight_decay=0.1, drop_after=4
    )
    # Muon fits finer detail, which a small table does not have.
    recipe = replace(
        recipe, muon_rate=rate * 0.06 if rows >= 750 else 0.0, shares_draws=True, allows_for_luck=True
    )
    return recipe if rows < 5_000 else replace(recipe, survivors=1, hopeless=0.1)


def linear_recipe(recipe: Recipe) -> Recipe:
    """For a linear head beside a network with this recipe. A convex problem needs fewer and smaller steps."""
    steps = min(recipe.steps, max(300, recipe.steps // 3))
    return replace(recipe, steps=steps, learning_rate=3e-3, checks=6, drop_after=2, survivors=1)


def image_recipe(
    rows: int, pretrained: bool, epochs: int | None = None, batch_size: int | None = None, accumulate: int = 1
) -> Recipe:
    """For fine-tuning on `rows` images, or for learning from nothing, which takes more and larger steps."""
    check_count("accumulate", accumulate)
    batch_size = batch_size or min(max(rows // 4, 8), 64)
    steps = (2 if pretrained else 16) * rows**0.5 * 64 / max(batch_size, 64)
    steps = max(steps, 3 * rows / batch_size) if epochs is None else epochs * rows / batch_size
    rate, decay = (5e-4, 0.01) if pretrained else (5e-3, 0.1)
    recipe = Recipe(math.ceil(steps), batch_size, rate, decay, averaging=0.1, accumulate=accumulate)
    # Members are dear, so the candidates are narrowed down early, and none is blended.
    return replace(recipe, checks=8, drop_after=3, survivors=1, blend=1, allows_for_luck=True)
