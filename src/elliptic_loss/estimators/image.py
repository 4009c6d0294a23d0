"""The estimator for images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from elliptic_loss.data.indexes import check_row_order
from elliptic_loss.data.targets import TASKS
from elliptic_loss.errors import check_choice
from elliptic_loss.estimators.arguments import as_dataset
from elliptic_loss.estimators.base import Estimator
from elliptic_loss.estimators.labels import declared_categories
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.model.checkpoint import Monitor
from elliptic_loss.model.fitting import fit_model
from elliptic_loss.settings import DecisionSettings, ImageSettings


@dataclass(eq=False, repr=False, kw_only=True)
class EllipticImageModel(DecisionSettings, ImageSettings, Estimator):
    """A classifier or regressor for images, trained on Brownian bridges (Hasan et al. 2025).

    Fine-tuned, its bridges run between normalised pixels. With a frozen backbone, they run between the
    backbone's features, under the table network.

    Args:
        method: `"elliptic"`, `"elliptic-iw"`, `"erm"` or another baseline. All train the same network with
            the same recipe.
        sigma: The bridges' noise, in standard deviations of the features. `"auto"` finds it by held-out rows,
            and may end with no bridge.
        drift: ξ, the strength of the importance weights. `"auto"` is 0 for `"elliptic"`, and is chosen on
            held-out rows for `"elliptic-iw"`.
        weighting: The form of those weights: `"kl"`, or the paper's `"girsanov"`, which is slower.
        pairing: Who a row's partner is: `"distance"`, `"nearest"`, `"uniform"`, `"target"` or `"group"`.
            `"auto"` is `"group"` for the worst of known groups, and else `"distance"`.
        objective: Aim at the `"average"` loss, or at the `"worst"` label × group cell.
        train_on_groups: If false, groups serve only to choose the candidates and the decision rule.
        infer_groups: With `"worst"` and no groups in training, look for a shortcut and bridge across it.
        epochs: Passes over the rows. `"auto"` sets them from the size of the data.
        folds: How many folds a frozen backbone gets. Trained whole, one image in so many is held out.
        device: Where to train: `"auto"`, `"cpu"`, `"cuda"` or `"cuda:N"`.
        random_state: The same one gives the same model on the same machine.
        backbone: `"small-cnn"` or a timm model's name. `"auto"` takes the small CNN for images of up to 64
            pixels, and else DINOv2-S if it is frozen and ResNet-18 if not.
        freeze: Keep the backbone as it is. `"auto"` freezes a pretrained one on a CPU.
        pretrained: Start a timm model from its published weights, which timm downloads once.
        size: The side of the square that images are resized to. `"auto"` is the backbone's own, but 154
            for a frozen DINOv2-S.
        flip: Mirror training images at random. This is right only where left and right do not matter.
        batch_size: Images per step, over all ranks.
        accumulate: Split each step into this many passes, to save memory.
        class_weight: `"balanced"`, or a weight for each label. It moves training and the decision rule, while
            `predict_proba` stays calibrated to the real class rates.
        threshold: With two classes, predict `classes_[1]` from this probability up. It can be set after
            `fit`, and is saved. In a model from `elliptic fit --positive`, it is that label's probability.
        task: `"classification"` or `"regression"`. `"auto"` takes floats for values, unless categorical.

    Attributes:
        classes_: The labels, sorted, in the order of the columns of `predict_proba`.

    Examples:
        >>> from sklearn.datasets import load_digits
        >>> digits = load_digits()
        >>> images, y = digits.images / 16, digits.target
        >>> model = EllipticImageModel(epochs=10, random_state=0).fit(images[:600], y[:600])
        >>> bool((model.predict(images[600:900]) == y[600:900]).mean() > 0.8)
        True
    """

    task: str = "auto"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        split_by: Any = None,
        validation: Any = None,
        checkpoint: str | Path | None = None,
        checked: Any = None,
    ) -> Self:
        """Train on images.

        Args:
            X: An array of images, or a list of paths, PIL images or arrays.
            y: A label or a value for each image.
            sample_weight: How much each image counts beside the others.
            groups: Each image's subpopulation.
            split_by: Each image's unit, such as its patient, which is held out whole or not at all.
            validation: Booleans that mark the images to choose settings on. They are else drawn at random.
            checkpoint: A file in which the run saves itself as it goes. If it exists, the run continues.
            checked: The true label or value in the rows that a person has checked, and None or NaN in the
                others. y stays as it was given. The model then predicts true labels.

        Returns:
            The estimator itself.

        Examples:
            >>> images, y = np.random.default_rng(0).random((40, 8, 8)), ["cat", "dog"] * 20
            >>> EllipticImageModel(epochs=1).fit(images, y, validation=np.arange(40) >= 30).classes_.tolist()
            ['cat', 'dog']
        """
        keys = {"groups": groups, "split_by": split_by, "validation": validation, "checked": checked}
        check_row_order(X=X, y=y, sample_weight=sample_weight, **keys)
        settings = self._settings()
        if check_choice("task", self.task, TASKS) == "auto":
            are_values = declared_categories(y) is None and np.asarray(y).dtype.kind == "f"
            settings.task = "regression" if are_values else "classification"
        dataset = as_dataset(
            self._frame(X), y, settings, sample_weight, groups, split_by, checked, validation
        )
        monitor = Monitor(checkpoint=None if checkpoint is None else Path(checkpoint))
        return self.adopt(
            *fit_model(dataset, settings, monitor), X.index if isinstance(X, pd.Series) else None
        )

    def _frame(self, X: Any) -> pd.DataFrame:
        return Pictures.of(X).as_frame()
