"""Predicting beyond the training data: at later times, and far from all rows.

Random folds look only near the data. So `backtests` score models that know only the earlier rows on the later
ones. They decide the model's `correction`: whether the `trend` of the latest `stretch` goes on, how far the
probabilities of far rows shrink, and how the expected loss grows.
"""
