"""Predicting beyond the training data: at later times, and far from all rows.

Random folds look only near the data, where narrow bridges win. So a second, smaller stage trains networks
that each lack a period or a region (`regions`, `members`), and asks them about the rows that they lack
(`rehearsal`). Beside a stand-in for the model, it asks small `experts` on wider bridges, and follows
straight `lines` past the ends of the training range. Their errors set the `mixture`, in which a row's
distance and time decide how much it hears from each. They also teach `forecast.growth` what to expect.
"""
