"""From a raw frame to one matrix of standardised features, the space in which bridges run.

It takes two steps, and both are decided once, on the training rows:

1. A `schema.Schema` has a `Column` for each raw column, which says its kind and reads its cells into a
   *typed* frame of numbers, dates, categories, texts, vectors or images.
2. A `featurizer.Featurizer` has `Encoder`s, each of which turns one typed column into a block of features.
   They take the frame as plain arrays, `coded.CodedRows`, so that one row is quick and an export can follow.

A kind of column is one file, such as `date`, with its `Column` and its encoders, and one line in `kinds`.
The encoders in `statistics` and `ngrams` learn from the targets, so a fit cross-fits them for each fold.
A `profile.Profile` summarises the typed frame, to tell later what has shifted.

>>> import pandas as pd
>>> from elliptic_loss.features.featurizer import Featurizer
>>> from elliptic_loss.features.schema import Schema
>>> raw = pd.DataFrame({"age": ["20", "30", "40", "?"], "town": ["Aix", "aix", "Aix ", "Bern"]})
>>> schema = Schema.infer(raw)
>>> featurizer = Featurizer.fit(schema, schema.read(raw))
>>> [(type(encoder).__name__, encoder.column) for encoder, block in featurizer.blocks()]
[('Standardised', 'age'), ('MissingIndicator', 'age'), ('OneHot', 'town')]
>>> featurizer.transform(schema.read(raw)).shape
(4, 3)
"""
