"""Finding wrong labels, and learning how they go wrong from a few that a person has checked.

- `evidence` weighs each label against a prediction that has not seen it, and chooses the rows that are most
  worth checking. Fits and audits share it.
- `correction` learns from checked rows what the true labels of the others are likely to be.

Nothing here trains a network, or imports torch.
"""
