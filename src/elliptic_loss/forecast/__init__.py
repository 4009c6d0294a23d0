"""How wrong a model is likely to be on rows that have no labels.

`crossfit.HeldOutErrors` holds a model's predictions and losses on rows that it was not trained on; a fit and
an audit both make one. From it comes a `loss.LossForecast`, which keeps only the means of `clusters` of rows.
For a new row it reads the harmonic landscape of their losses, measures the distance to them, and `blends`
both with the prediction itself, by weights that were fitted on rows left out of the clusters.
Beyond the data, `growth` adds the loss that held-out periods or regions showed, and `outlook` sums a batch.

docs/landscape.md gives the method and its limits. Nothing here imports torch.
"""
