"""A trained model, whatever its inputs."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from elliptic_loss.arrays import looked_up
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.errors import InputError
from elliptic_loss.extrapolation.correction import ShiftCorrection
from elliptic_loss.features.base import MissingIndicator, Workspace
from elliptic_loss.features.coded import CodedRows
from elliptic_loss.features.featurizer import Featurizer
from elliptic_loss.features.novelty import Novelty
from elliptic_loss.features.profile import Profile
from elliptic_loss.features.scaling import VectorScaling
from elliptic_loss.features.time_order import TimeOrder
from elliptic_loss.forecast.conformal import Conformal
from elliptic_loss.forecast.crossfit import with_forecast
from elliptic_loss.forecast.growth import Remoteness, Signs
from elliptic_loss.forecast.loss import LossForecast
from elliptic_loss.forecast.outlook import Outlook, Scatter
from elliptic_loss.model.migrations.format_2 import Stacking
from elliptic_loss.networks.devices import torch_defaults
from elliptic_loss.networks.members import Members, ensemble_outputs
from elliptic_loss.settings import Settings
from elliptic_loss.training.readout import Readout, ValueReadout
from elliptic_loss.training.trial import Trial


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedModel:
    """All that it takes to go from a raw frame to a `Prediction`, and nothing of any training row.

    Attributes:
        settings: Those of the fit. The threshold, the device and the hints on notation act at prediction.
        featurizer: From the frame to features.
        network: From features to each member's outputs.
        readout: From their mean to probabilities and a class, or to values.
        forecast: From features and prediction to the expected loss and the distance.
        conformal: From the expected loss to intervals or sets. Models of release 0.1.0 have none.
        forecast_scaling: Standardises the features for the forecast, where the network takes them raw.
        novelty: The part of a row's distance that the features hide.
        usual_variance: The members' variance on the training rows, or 0 where the forecast does without it.
        profile: A summary of the training table, to tell what has shifted.
        trials: The candidates that were tried.
        labels: The classes in the user's own types, or None in regression.
        flat: Whether the target was a single column, so that predictions have the shape (rows,).
        named: Whether the training columns had names.
        time: What ordered the training rows in time, if anything did.
        shift_correction: For far and later rows. Images, small tables and 0.1.0's models have none.
        scatter: How far the forecast of many rows may be off. Models of release 0.1.0 have none.
        background: Made-up rows of features, against which reasons are told. Nor have they these.
        importances: Each used column's share in what shuffling it costs the held-out rows. Nor these.
    """

    settings: Settings
    featurizer: Featurizer
    network: Members
    readout: Readout
    forecast: LossForecast
    conformal: Conformal | None
    forecast_scaling: VectorScaling | None
    novelty: Novelty
    usual_variance: float
    profile: Profile
    trials: tuple[Trial, ...]
    labels: np.ndarray | None
    flat: bool
    named: bool = True
    time: TimeOrder | None = None
    shift_correction: ShiftCorrection | Stacking | None = None
    scatter: Scatter | None = None
    background: np.ndarray | None = None
    importances: dict[str, float] | None = None

    @property
    def best(self) -> Trial:
        """The best candidate in the model."""
        return min((trial for trial in self.trials if trial.weight), key=lambda t: t.validation_loss or 0)

    @property
    def sigma(self) -> float | None:
        """σ of the best candidate, or None if that has no bridge."""
        return self.best.settings.get("sigma") if self.best.settings.get("prob") else None

    def read(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the columns that the model uses, typed as they were in training."""
        return self.featurizer.schema.read(frame, self.settings.hints)

    def predict(self, frame: pd.DataFrame, forecast: bool = True) -> Prediction:
        """Answer the rows of a raw frame. Without the `forecast`, it gives no expected loss or distance."""
        return self.predict_coded(self.featurizer.read(frame, self.settings.hints), forecast)

    def predict_typed(
        self, typed: pd.DataFrame, forecast: bool = True, workspace: Workspace | None = None
    ) -> Prediction:
        """Answer the rows of a frame from `read`."""
        return self.predict_coded(self.featurizer.coded(typed), forecast, workspace)

    def predict_coded(
        self, rows: CodedRows, forecast: bool, workspace: Workspace | None = None
    ) -> Prediction:
        """From here on, an export follows the same code. `arrays` has the rules for it."""
        return self.predict_features(rows, self.encode(rows, workspace), forecast)

    @torch_defaults()
    def encode(self, rows: CodedRows, workspace: Workspace | None = None) -> np.ndarray:
        return self.featurizer.encode(rows, workspace or Workspace(self.settings))

    def within_period(self, rows: CodedRows, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the features with undated rows dated, and the network's inputs, which know no later time."""
        if self.shift_correction is None:
            return features, features
        ranges, undated = self.shift_correction.ranges, self._lacks_time(rows)
        dated = features if undated is None else ranges.just_after(features, undated)
        return dated, self.shift_correction.network_inputs(dated)

    def predict_features(self, rows: CodedRows, features: np.ndarray, forecast: bool) -> Prediction:
        """Answer rows whose features have been computed."""
        far, (features, known) = self.shift_correction, self.within_period(rows, features)
        mean, variance = ensemble_outputs(self.network, known)
        prediction = self.readout(mean)
        threshold = self.settings.checked_threshold(0 if self.labels is None else len(self.labels))
        if not forecast and far is None:
            return prediction.at_threshold(threshold)

        features = self.forecast_scaling(features) if self.forecast_scaling else features
        distance = np.zeros_like(variance)
        if forecast or (far is not None and far.gate is not None):
            distance = self.forecast.distance(features, self.novelty(self.featurizer, rows))
        if far is not None:
            remoteness = Remoteness(distance, far.ranges.horizon(features))
            prediction, disagreement = far.corrected(prediction, features, remoteness, self.readout)
        prediction = prediction.at_threshold(threshold)
        if not forecast:
            return prediction
        prediction = with_forecast(replace(prediction, variance=variance), features, distance, self.forecast)
        nearby = prediction.forecast
        if far is not None:
            prediction = far.growth.added_to(prediction, Signs(nearby, remoteness, disagreement))
            if (undated := self._lacks_time(rows)) is not None:
                prediction = replace(prediction, untested=undated | prediction.untested)
        return self._scaled_by_variance(prediction, nearby)

    def _lacks_time(self, rows: CodedRows) -> np.ndarray | None:
        """Mark the rows with no time, if every training row had one. They are taken to be the next rows."""
        column = self.time and self.time.column
        if column not in rows.places or MissingIndicator(str(column)) in self.featurizer.encoders:
            return None
        return np.isnan(rows[str(column)])

    def _scaled_by_variance(self, prediction: Prediction, nearby: np.ndarray) -> Prediction:
        """Scale the `nearby` part of the forecast by the ensemble's variance, which clusters cannot resolve.

        Held-out rows have no ensemble's variance, so intervals are calibrated on the forecast without it.
        """
        if not self.usual_variance or prediction.variance is None:
            return prediction
        factor = (0.1 + prediction.variance / self.usual_variance) ** 0.2
        plain = prediction.forecast
        return replace(prediction, expected_loss=plain - nearby + nearby * factor, plain_loss=plain)

    def outlook(self) -> Outlook:
        """Return an empty sum of forecasts, which gives the expected score of the rows added to it."""
        margin = 0.0 if self.shift_correction is None else self.shift_correction.growth.margin
        return Outlook(self.scatter, margin, self.labels is not None)

    def calibrated_for(self, coverage: float) -> Conformal:
        """Return the calibration of intervals or sets, if it can give this coverage."""
        if self.conformal is None:
            raise InputError("This model is from before intervals and sets. Fit it again to have them.")
        self.conformal.check(coverage)
        return self.conformal

    def covering(self, prediction: Prediction, coverage: float) -> np.ndarray:
        """Return the sets (N, classes) or the intervals (N, outputs, 2) of a prediction with its forecast."""
        found = self.calibrated_for(coverage).covering(prediction, coverage)
        return self.readout.bounded(found) if isinstance(self.readout, ValueReadout) else found

    def in_users_terms(self, prediction: Prediction) -> np.ndarray:
        """Return the predicted labels, or the values in the shape that the target had."""
        if self.labels is not None:
            return looked_up(prediction.values, self.labels)
        return prediction.values[:, 0] if self.flat else prediction.values
