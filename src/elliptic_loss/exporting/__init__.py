"""A fitted model as an ONNX graph from raw columns to answers: `onnx_file.export_model`.

The graph is not a second implementation. `FittedModel.predict_coded` is run on `tracing.Traced` arrays, which
note each NumPy operation in a `graph.Graph`. Only what NumPy does not do is written again here:

| Module | Is the graph's form of |
|---|---|
| `steps` | The functions in `arrays`, and the network's GELU |
| `columns` | `Schema.read` and `Featurizer.coded` |
| `levels`, `dates` | The spelling of categories, and the parsing of dates, on the operators in `strings` |
| `ngrams` | The hashes and n-grams of categories |

All of it needs the extra `onnx`.
"""
