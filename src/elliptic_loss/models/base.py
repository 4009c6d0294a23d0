"""What every trained model can do, whatever its inputs: answer, forecast its loss, and be saved."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from elliptic_loss.errors import InputError, check_number
from elliptic_loss.forecast.loss import Forecast, LossForecast
from elliptic_loss.models.labels import Labels
from elliptic_loss.models.options import Options
from elliptic_loss.models.parameters import parameters_to_json
from elliptic_loss.models.predictor import Explained, HeldOut, Outputs, Predictor, fit_forecast
from elliptic_loss.networks.members import Members
from elliptic_loss.stored import plain, restore
from elliptic_loss.training.archive import write_archive
from elliptic_loss.training.ensemble import Trial
from elliptic_loss.training.loop import under
from elliptic_loss.training.readout import Answers, Readout


@dataclass(eq=False, repr=False, kw_only=True)
class Model(Options):
    def _outputs(self, X: Any) -> Outputs:
        raise NotImplementedError

    def _inputs_to_file(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Return what it takes to read inputs again, and to rebuild the network."""
        raise NotImplementedError

    def _inputs_from_file(self, description: dict[str, Any], tensors: dict[str, Tensor]) -> Members:
        """Undo `_inputs_to_file`, and return the network."""
        raise NotImplementedError

    def _blank_row(self) -> Any:
        """Return one input with nothing in it, which any whole model can answer."""
        raise NotImplementedError

    def _prepared(self, labels: Labels) -> Labels:
        """Check the settings for classes against the labels, before any training."""
        self._threshold(0 if labels.classes is None else len(labels.classes))
        return labels.weighted(getattr(self, "class_weight", None))

    def _objection(self, labels: Labels) -> str | None:
        """Refuse bad settings, and say why the method does not apply to these labels, if it does not."""
        problem = self._prepared(labels).problem(self._worst())[0]
        return self._method().objection(self._known_in_training(problem))

    def _finish(self, labels: Labels, predictor: Predictor, held_out: HeldOut) -> None:
        self._predictor, self._flat = predictor, labels.y.ndim == 1
        self._held_out = held_out._replace(answers=self._decided(held_out.answers))
        self.__dict__.pop("classes_", None)
        if labels.classes is not None:
            self.classes_ = labels.classes

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictor")

    def _threshold(self, classes: int) -> float | None:
        threshold = getattr(self, "threshold", None)
        if threshold is not None and classes != 2:
            raise InputError("A threshold needs a target with exactly two classes.")
        return None if threshold is None else check_number("threshold", threshold, most=1)

    def _decided(self, answers: Answers) -> Answers:
        threshold = self._threshold(0 if answers.chosen is None else answers.values.shape[1])
        if threshold is None:
            return answers
        return Answers(answers.values, (answers.values[:, 1] >= threshold).astype(np.int64))

    def _answer(self, X: Any) -> tuple[Answers, Outputs]:
        check_is_fitted(self)
        outputs = self._outputs(X)
        return self._decided(self._predictor.readout(outputs.mean)), outputs

    def _explain(self, X: Any) -> Explained:
        answers, outputs = self._answer(X)
        return Explained(answers, self._predictor.anticipate(outputs, answers), outputs.features)

    def _explain_held_out(self, X: Any, labels: Labels) -> Explained:
        """Explain the training rows. Each half of the folds gets its forecast from the other half."""
        (rows, fold, answers), features = self._held_out, self._outputs(X).features
        odd = fold % 2 == 1
        parts = [
            fit_forecast(labels, rows[~half], features[~half], answers.take(~half), seed=0).predict(
                features[half], *answers.take(half)
            )
            for half in (~odd, odd)
        ]
        back = odd.argsort(kind="stable").argsort()
        return Explained(
            answers, Forecast(*(np.concatenate(p)[back] for p in zip(*parts, strict=True))), features
        )

    def _in_users_terms(self, answers: Answers) -> np.ndarray:
        if answers.chosen is not None:
            return self.classes_[answers.chosen]
        return answers.values[:, 0] if self._flat else answers.values

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's label or value."""
        return self._in_users_terms(self._answer(X)[0])

    def expected_loss(self, X: Any) -> np.ndarray:
        """Return each row's chance of being wrong, or its expected squared error. It needs no labels."""
        return self._explain(X).forecast.loss

    def distance(self, X: Any) -> np.ndarray:
        """Return how far each row is from the training data. A typical held-out row is at 1."""
        return self._explain(X).forecast.distance

    @property
    def selection_(self) -> pd.DataFrame:
        """The candidates: their settings, held-out `loss`, `weight` in the model, and whether `dropped`."""
        check_is_fitted(self)
        trials = self._predictor.trials
        return pd.DataFrame(
            [t.settings | {"loss": t.loss, "weight": t.weight, "dropped": t.dropped} for t in trials]
        )

    @property
    def sigma_(self) -> float | None:
        """σ of the best candidate in the model, or None if that has no bridge."""
        check_is_fitted(self)
        best = self._predictor.best
        return best.settings.get("sigma") if best.settings.get("prob") else None

    def save(self, path: str | Path) -> None:
        """Write one file, which `elliptic_loss.load` reads. It holds no training row."""
        check_is_fitted(self)
        predictor, (inputs, tensors) = self._predictor, self._inputs_to_file()
        classes = getattr(self, "classes_", None)
        if classes is not None and classes.dtype.kind not in "biufUO":
            raise InputError(f"Labels of type {classes.dtype} cannot be saved. Fit on their text instead.")
        description = {
            "model": next(
                c.__name__ for c in type(self).__mro__ if c.__module__.startswith("elliptic_loss.")
            ),
            "parameters": parameters_to_json(self.get_params()),
            "inputs": inputs,
            "classes": None if classes is None else classes.tolist(),
            "flat": self._flat,
            "readout": plain(predictor.readout),
            "usual_variance": predictor.usual_variance,
            "trials": [plain(trial) for trial in predictor.trials],
        }
        tensors |= {f"network/{name}": t for name, t in predictor.network.state_dict().items()}
        tensors |= {f"forecast/{name}": torch.tensor(a) for name, a in predictor.forecast.arrays().items()}
        write_archive(path, "model", description, tensors)

    def _restore(self, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self._predictor = Predictor(
            self._inputs_from_file(description["inputs"], tensors).eval(),
            restore(Readout, description["readout"]),
            LossForecast.from_arrays({name: t.numpy() for name, t in under("forecast", tensors).items()}),
            tuple(Trial(**trial) for trial in description["trials"]),
            check_number("usual_variance", description["usual_variance"]),
        )
        self._flat = bool(description["flat"])
        if (classes := description["classes"]) is not None:
            self.classes_ = np.array(classes, dtype=object if isinstance(classes[0], str) else None)
        answers = self._explain(self._blank_row()).answers
        outputs = None if answers.chosen is None else answers.values.shape[1:]
        if (
            outputs != (None if classes is None else self.classes_.shape)
            or not np.isfinite(answers.values).all()
        ):
            raise ValueError("the parts of the model do not fit together")
