"""Rows, and what is known about them.

A `dataset.Dataset` is a raw frame with its target, groups, units and weights. Python's arguments and the
command's files both become one, through the same readers: `targets` for labels and values, and `keys` for
groups and units. A `split.Split` says which rows each fold holds out, and a `prediction.Prediction` is what
a model says about some rows. Nothing here imports torch.

>>> import pandas as pd
>>> from elliptic_loss.data.dataset import Dataset
>>> from elliptic_loss.data.targets import read_target
>>> table = pd.DataFrame({"age": [31, 58, 44], "ill": ["no", "Yes ", "yes"]})
>>> Dataset(table[["age"]], read_target(table["ill"])).target.values
array([0, 1, 1])
"""
