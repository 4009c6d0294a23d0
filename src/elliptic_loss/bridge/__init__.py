"""The objective of Elliptic Loss Regularization (Hasan et al. 2025), in torch alone.

A model is trained on points of Brownian bridges between the rows of a batch. Each step is one module:

1. `partners` draws the row at which each bridge ends.
2. `paths` draws times s, and the bridges' points at those times.
3. `targets` moves the labels along the same bridges.
4. `losses` scores the model's output against those soft targets. `hard_labels` adapts or refuses a user's
   criterion that is written for class indices.
5. `weights` leans the points towards high loss, if there is a drift.
6. `objective` takes the weighted mean.

The steps train M models, the members, at once: a batch has shape (M, B, ...), and its points have shape
(M, steps, B, ...). The rest of the package serves one model in a user's loop:

- `transform.BrownianBridge` is steps 1 to 3, and `criterion.EllipticLoss` is all six. `settings` checks and
  saves their settings.
- `inputs` and `draws` move inputs of any form, `passes` runs a model on them or bridges one of its layers,
  `models` looks into that model, and `scoring` sets its output beside the targets.
- `tuning` chooses the strength from the measurements of `probes`, on the rows that `held_out` reads. `drift`
  is the tuned form of step 5.

Examples:
    >>> import torch
    >>> from elliptic_loss.bridge.partners import draw_partners
    >>> from elliptic_loss.bridge.paths import bridge_points, draw_times
    >>> x = torch.randn(2, 16, 5)
    >>> partner = draw_partners("distance", x)
    >>> s = draw_times(partner, steps=3)
    >>> bridge_points(x, partner, s, sigma=torch.tensor([0.1, 1.0])).shape
    torch.Size([2, 3, 16, 5])
"""
