"""From inputs and targets to a trained ensemble: `stage.train_stage(job, fit_readout)`.

A `job.Job` names a method's *candidates* (its hyperparameters to choose among) and the folds. Each candidate
on each fold is a *member*, and all members train at once as one network:

1. `loop.Trainer` takes the steps. What a step draws depends only on the seed, the step and the rank.
2. `search` has the `judge.Judge` score the members now and then, keeps each one's best weights, and drops
   weak candidates early. Every choice for a fold is made without that fold's labels, but for the strength
   of the bridges that `tuning` steers, which all folds share.
3. `stage` blends the best candidates, and fits the `readout.Readout` from their outputs to predictions.

The resulting `Stage` has an out-of-fold prediction for every held-out row. Nothing here reads or writes a
file: a caller that wants checkpoints is handed the state after each step.
"""
