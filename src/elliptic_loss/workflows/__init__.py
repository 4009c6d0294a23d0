"""What each command does, as a function from files to a result. Nothing here prints.

`fit` and `compare` both begin with `opening.open_experiment`, which reads tables or images into an
`experiment.Experiment`: the training data, and the rows that will be scored. Each model is trained by
`model.fitting.train`, and its predictions for those rows come from `experiment.evaluate`. `predict` and
`audit` read a file and hand it to a `FittedModel` or to `auditing`. `outputs` guards the folder of results.
"""
