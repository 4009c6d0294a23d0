"""Scores by class and group, with 95% confidence intervals.

An `outcome.Outcome` holds one model's predictions beside the truth, and sorts the rows into cells, one for
each label × group. `scores.score` summarises an outcome, and `intervals.paired_difference` compares two
methods on the same rows.

One kind of interval serves every metric, because `definitions` writes each as the mean of one value per row
(`ranks` does so for the AUROC). `means` bounds that mean in each cell, with room for
heavy tails, and `intervals` allows for the choice of the worst cell and for the spread between seeds.

Examples:
    >>> import numpy as np
    >>> from elliptic_loss.metrics.intervals import interval
    >>> from elliptic_loss.metrics.outcome import Outcome
    >>> outcome = Outcome(np.zeros(100), np.arange(100) < 10, classes=("no", "yes"))
    >>> error = interval([outcome], "average")
    >>> error.estimate, round(error.low, 2), round(error.high, 2)
    (0.1, 0.06, 0.17)
"""
