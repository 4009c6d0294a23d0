"""The three public estimators, and `load`.

An estimator is settings in, then delegation. Its `fit` turns Python's arguments into a `Dataset`
(`arguments`, `labels`) and hands that to `model.fitting.fit_model`. Its only state is the resulting
`FittedModel`, in `fitted_model_`; every other fitted attribute is read from that.
"""
