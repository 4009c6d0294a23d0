"""`audit.audit`: what is wrong with anybody's model, from its predictions on rows that it never saw.

`inputs` sorts the table into a `Dataset` and a `Prediction`, with `predictions` deciding what the model's
columns mean. The features and the forecast are those that a fit uses. On top of them, `regions` finds where
the loss is high, and `principle` whether the loss between the rows
stays under that at the rows. A `result.Audit` holds the findings.

The package is not called `audit`, since that name is the function's. Only `principle` imports torch.
"""
