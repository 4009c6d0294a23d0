"""Scoring candidates on held-out rows, once for each fold without that fold's own rows."""

import torch
from torch import Tensor

from elliptic_loss.methods.erm import TINY_CELL
from elliptic_loss.training.job import Job

# Soft labels make a network under-confident, and wrong labels cap how sure it should be. So logits are
# judged at their best inverse temperature, and with their best floor under every probability.
_INVERSE_TEMPERATURES = 1.35 ** torch.arange(-4.0, 9.0)
_FLOORS = torch.tensor([0.001, 0.03, 0.1, 0.2, 0.35, 0.5])
# Mixed values shrink its outputs towards the mean, so values are judged at their best slope.
_SLOPES = 1.04 ** torch.arange(12.0)
# For the worst cell, the decision rule will later undo some share of the class priors.
_PRIOR_SHARES = torch.linspace(-0.4, 1.4, 10)
# A constant has the same loss in every cell, so it would beat any real model in a small and unlucky one.
# So a cell's loss counts as its class's until they differ by about a standard error, in units of that loss.
_CHANCE = 1.0
# More rows than this would cost time and hardly change a choice.
_MOST_ROWS = 12_000
_MOST_OUTPUTS = 200_000


def rows_by_fold(
    fold: Tensor, folds: int, most: int | None = None, order: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return each fold's rows, padded to (F, n), and which of those entries are real."""
    order = torch.arange(len(fold)) if order is None else order
    lists = [order[fold[order] == f][:most] for f in range(folds)]
    rows = torch.nn.utils.rnn.pad_sequence(lists, batch_first=True, padding_value=-1)
    return rows.clamp_min(0), rows >= 0


def _filled_up(totals: Tensor, sizes: Tensor, usual: Tensor) -> Tensor:
    """Return mean losses, where a tiny set of rows is filled up with `usual` ones."""
    lacking = (TINY_CELL - sizes).clamp_min(0)
    return (totals + lacking * usual) / (sizes + lacking)


class Judge:
    """The validation loss by which candidates and stopping points are chosen.

    It turns outputs on `rows` (F, n) into F + 1 losses: without each fold in turn, then with all.
    Whatever is chosen for fold f by the f-th loss has not seen that fold's labels.
    """

    def __init__(self, job: Job) -> None:
        self._problem = problem = job.scoring
        self._allows_for_luck = job.recipe.allows_for_luck
        # Tuned bridges mix no values, so a slope would only flatter a member that has not finished learning.
        self._slopes = _SLOPES[:1] if "tuned" in job.candidates[-1] else _SLOPES
        keys = torch.rand(len(job.fold), generator=torch.Generator().manual_seed(job.seed))
        if problem.worst:
            keys = keys * problem.cells.bincount()[problem.cells]
        most = max(min(_MOST_ROWS, _MOST_OUTPUTS // problem.outputs), 2000) // job.folds
        self.rows, real = rows_by_fold(job.fold, job.folds, most, keys.argsort())
        weight = real * (1.0 if job.weight is None else job.weight[self.rows])
        self._weight = weight * (real.sum() / weight.sum().clamp_min(1e-30))
        self._y = problem.y[self.rows]
        self._cells = problem.cells[self.rows] if problem.worst else torch.zeros_like(self.rows)
        self._sizes = self._totals(torch.ones(1, *self.rows.shape))
        classes = problem.y if problem.classes else torch.zeros_like(problem.cells)
        self._class_of_cell = torch.zeros(problem.cell_count, dtype=torch.long).scatter_(
            0, problem.cells, classes
        )
        if problem.classes:
            counts = problem.y.bincount(minlength=problem.classes) + 1
            self._prior = counts / counts.sum()

    def __call__(self, outputs: Tensor) -> Tensor:
        if not outputs.isfinite().all():
            return torch.full((len(outputs) + 1,), torch.inf)
        totals, sizes = self._totals(self._row_losses(outputs)), self._sizes
        if not self._problem.worst:
            return (totals / sizes.clamp_min(1e-30))[..., 0].amin(0).float()
        overall = totals.sum(-1, keepdim=True) / sizes.sum(-1, keepdim=True).clamp_min(1e-30)
        cells = _filled_up(totals, sizes, overall)
        worst = cells.amax(-1)
        if self._allows_for_luck:
            cells, worst = self._beyond_luck(totals, sizes, overall)
        # The mean over cells steadies the choice between candidates whose worst cells are alike.
        return ((worst + cells.mean(-1)) / 2).amin(0).float()

    def _beyond_luck(self, totals: Tensor, sizes: Tensor, overall: Tensor) -> tuple[Tensor, Tensor]:
        """Return the cells' losses, each moved towards its class's, and the worst of them."""
        classes, own = max(self._problem.classes, 1), self._class_of_cell
        class_totals, class_sizes = (
            each.new_zeros(*each.shape[:2], classes).index_add_(2, own, each)[..., own]
            for each in (totals, sizes)
        )
        usual = _filled_up(class_totals, class_sizes, overall)
        excess, chance = (
            _filled_up(totals, sizes, usual) - usual,
            _CHANCE * usual / sizes.clamp_min(TINY_CELL).sqrt(),
        )
        cells = usual + excess - excess.clamp(-chance, chance)
        by_class = cells.new_zeros(*cells.shape[:2], classes).scatter_reduce_(
            2, own.expand_as(cells), cells, "amax"
        )
        # The decision rule will trade the worst class against the next, more finely than the prior shares do.
        return cells, by_class.topk(min(classes, 2)).values.mean(-1)

    def _row_losses(self, outputs: Tensor) -> Tensor:
        """Return the losses (G, F, n) under each of G ways to calibrate."""
        if not self._problem.classes:
            return torch.stack([(slope * outputs - self._y).square().mean(-1) for slope in self._slopes])
        logits = _INVERSE_TEMPERATURES.view(-1, 1, 1) * outputs.movedim(-1, 0).contiguous()[:, None]
        truth = self._y.expand(1, len(_INVERSE_TEMPERATURES), -1, -1)
        if self._problem.worst:
            shifts = _PRIOR_SHARES[:, None] * self._prior.log()
            shifted = (logits - shift.view(-1, 1, 1, 1) for shift in shifts)
            return torch.cat([-each.log_softmax(0).gather(0, truth)[0] for each in shifted])
        p, floors = logits.softmax(0).gather(0, truth), _FLOORS.view(-1, 1, 1, 1)
        return -((1 - floors) * p + floors * self._prior[self._y]).log().flatten(0, 1)

    def _totals(self, values: Tensor) -> Tensor:
        """Sum weighted values (G, F, n) by cell, for each of the F + 1 sets of folds."""
        cells = self._problem.cell_count if self._problem.worst else 1
        by_fold = values.new_zeros(*values.shape[:2], cells)
        by_fold = by_fold.scatter_add_(2, self._cells.expand_as(values), values * self._weight).double()
        everything = by_fold.sum(1, keepdim=True)
        # A lone validation set has no others to stand in for it.
        return torch.cat([everything - by_fold if by_fold.shape[1] > 1 else by_fold, everything], 1)
