"""The settings that every model shares, and the training run that they describe."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from elliptic_loss.bridge.partners import PAIRINGS
from elliptic_loss.bridge.weights import WEIGHTINGS
from elliptic_loss.errors import check_choice, check_count, check_number
from elliptic_loss.methods.base import Method, Problem
from elliptic_loss.methods.catalogue import make_method

OBJECTIVES = ("average", "worst")


@dataclass(eq=False, repr=False, kw_only=True)
class Options(BaseEstimator):
    """How to train.

    Args:
        method: `"elliptic"`, `"elliptic-iw"`, `"erm"` or another baseline. All train the same network
            with the same recipe.
        sigma: The bridges' noise, in standard deviations of the features. `"auto"` chooses on held-out
            rows among several widths and no bridge.
        drift: ξ, the strength of the importance weights. `"auto"` is 0 for `"elliptic"`, and is chosen
            on held-out rows for `"elliptic-iw"`.
        weighting: The form of those weights: `"kl"`, or the paper's `"girsanov"`, which is slower.
        pairing: Who a row's partner is. `"auto"` is `"distance"`, or `"group"` for the worst of known groups.
        objective: Aim at the `"average"` loss, or at the `"worst"` label × group cell.
        train_on_groups: If false, groups serve only to choose settings and the decision rule.
        epochs: Passes over the rows; `"auto"` sets them from the size of the data.
        folds: How many folds, which also make the ensemble; `"auto"` gives large data fewer.
        device: `"auto"`, `"cpu"`, `"cuda"` or `"cuda:N"`, for training.
        random_state: The same one gives the same model on the same machine.
    """

    method: str = "elliptic"
    sigma: float | str = "auto"
    drift: float | str = "auto"
    weighting: str = "kl"
    pairing: str = "auto"
    objective: str = "average"
    train_on_groups: bool = True
    epochs: int | str = "auto"
    folds: int | str = "auto"
    device: str = "auto"
    random_state: Any = None

    def _method(self) -> Method:
        if isinstance(self.method, Method):  # The benchmarks' variants, which have no name.
            return self.method
        sigma = None if self.sigma == "auto" else check_number("sigma", self.sigma)
        drift = None if self.drift == "auto" else check_number("drift", self.drift)
        pairing = None if self.pairing == "auto" else check_choice("pairing", self.pairing, PAIRINGS)
        return make_method(
            self.method, sigma, drift, pairing, check_choice("weighting", self.weighting, WEIGHTINGS)
        )

    def _worst(self) -> bool:
        return check_choice("objective", self.objective, OBJECTIVES) == "worst"

    def _known_in_training(self, problem: Problem) -> Problem:
        return problem if self.train_on_groups else replace(problem, groups=None)

    def _epochs(self) -> int | None:
        return None if self.epochs == "auto" else check_count("epochs", self.epochs)

    def _folds(self) -> int | None:
        return None if self.folds == "auto" else check_count("folds", self.folds, least=2)

    def _seed(self) -> int:
        # scikit-learn would draw from numpy's global generator here.
        source = (
            np.random.RandomState() if self.random_state is None else check_random_state(self.random_state)
        )
        return int(source.randint(2**31))
