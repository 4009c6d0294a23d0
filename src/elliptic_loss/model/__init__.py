"""From a `Dataset` to a model that predicts, and that a file can hold: `fitting.fit_model`.

| Step | Module | Gives |
|---|---|---|
| Read and encode the inputs | `training_data` | `TrainingData`, which many fits can share |
| Prepare the targets and weights | `supervision` | `Supervision` |
| Decide the folds, candidates, network and recipe | `plan` | `Run` |
| Train, then fit the forecast to the held-out errors | `fitting` | `Fit`, with its `FittedModel` |
| For a table, predict its later rows from its earlier ones | `backtesting` | The model's `ShiftCorrection` |

`file` stores a model and `checkpoint` an unfinished `Run`. Both pass older files through `migrations`, so
that no other code knows an earlier format.

>>> import numpy as np, pandas as pd
>>> from elliptic_loss.data.dataset import Dataset
>>> from elliptic_loss.data.targets import read_target
>>> from elliptic_loss.model.fitting import fit_model
>>> from elliptic_loss.settings import Settings
>>> frame = pd.DataFrame({"x": np.linspace(-1, 1, 100)})
>>> dataset = Dataset(frame, read_target(frame["x"] > 0))
>>> model, label_issues, groups = fit_model(dataset, Settings(method="erm", epochs=20, random_state=0))
>>> model.predict(pd.DataFrame({"x": [-0.8, 0.8]})).values
array([0, 1])
"""
