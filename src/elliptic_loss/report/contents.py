"""What each kind of report is made from. Nothing here draws, so that a workflow can import it freely."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from elliptic_loss.metrics.coverage import Coverage
from elliptic_loss.metrics.decisions import Referral, ThresholdScore, score_referrals, score_thresholds
from elliptic_loss.metrics.periods import PeriodScore
from elliptic_loss.metrics.scores import CellScore, Outcome, Scores, score
from elliptic_loss.training.trial import Trial

THUMBNAILS_FILE = "riskiest_images.html"


@dataclass(frozen=True)
class Thumbnail:
    """A small picture of a scored row, with its row number and its expected loss. No report shows it."""

    png: bytes
    row: int
    expected_loss: float


@dataclass(frozen=True)
class Confusion:
    """About how many `rows` of the class `true` have the label `given`, and their `share` of that class."""

    true: str
    given: str
    rows: int
    share: float


@dataclass(frozen=True)
class LabelNoise:
    """The estimated `share` of wrong training labels. Of the `checked` ones, so many were `wrong`.

    Checked rows that are `representative` give the `interval` of that share.
    """

    share: float
    checked: int
    wrong: int
    representative: bool
    interval: tuple[float, float] | None
    confusions: list[Confusion]


@dataclass(frozen=True)
class FoundGroup:
    """The inferred minority of the class `label`: its training `rows`, and their `share` of the class.

    `marks` say what sets it apart, and `examples` are the numbers of some of its rows. With images, `shown`
    has theirs as PNG, and `usual` those of as many other rows of the class. No report shows them.
    """

    label: str
    rows: int
    share: float
    marks: list[str]
    examples: list[int]
    shown: list[bytes]
    usual: list[bytes]


@dataclass(frozen=True, kw_only=True, eq=False)
class FitReport:
    """The contents of a training report.

    The outcomes, `features` and `expected_loss` all have the same rows.
    """

    target: str
    method: str
    model: Outcome
    baseline: Outcome | None  # None where the method is the baseline
    constant: Outcome
    scored_rows: str  # a sentence on which rows these are
    which_rows: str = "the scored rows"  # the same in a few words
    baseline_name: str = "ERM"
    metric: str = "average"
    seen_groups: Collection[str] | None = None
    candidates: Sequence[Trial] = ()  # as `Trial.shown` gives them
    features: np.ndarray | None = None
    expected_loss: np.ndarray | None = None
    coverage: Coverage | None = None
    periods: Sequence[PeriodScore] = ()
    units: Sequence[PeriodScore] = ()  # where they are few
    group_titles: Mapping[str, str] = field(default_factory=dict)  # by column and value, as they were written
    importances: Mapping[str, float] = field(default_factory=dict)
    beyond: Sequence[str] = ()  # sentences on how rows beyond the training data are answered
    columns: Sequence[tuple[str, str]] = ()  # (name, kind)
    notes: Sequence[str] = ()
    thumbnails: Sequence[Thumbnail] = ()
    noise: LabelNoise | None = None
    found_groups: Sequence[FoundGroup] = ()
    label_files: Sequence[str] = ()  # the names of labels.csv and review.csv

    @property
    def has_images(self) -> bool:
        """Whether there are any for the page of thumbnails."""
        return bool(self.thumbnails) or any(group.shown for group in self.found_groups)

    @cached_property
    def thresholds(self) -> list[ThresholdScore]:
        return score_thresholds(self.model)

    @property
    def tenth_flagged(self) -> ThresholdScore | None:
        """The threshold that comes closest to flagging a tenth of the rows, which serves as the example."""
        return min(self.thresholds[1:], key=lambda each: abs(each.overall.flagged - 0.1), default=None)

    @cached_property
    def referrals(self) -> list[Referral]:
        return [] if self.expected_loss is None else score_referrals(self.model, self.expected_loss)

    def cell_title(self, cell: CellScore) -> str:
        """Name a cell by its columns and their values."""
        label = None if cell.label is None else f"{self.target} = {cell.label}"
        return ", ".join(filter(None, [label, self.group_titles.get(cell.group or "", cell.group)]))

    @cached_property
    def scores(self) -> dict[str, Scores]:
        """Those of the method, its baseline and the constant, by name."""
        outcomes = {self.method: self.model, self.baseline_name: self.baseline, "constant": self.constant}
        return {name: score(each, self.seen_groups) for name, each in outcomes.items() if each is not None}


@dataclass(frozen=True)
class MethodRuns:
    """One method's runs, with one item per seed in each sequence. With no outcomes, `problem` says why."""

    name: str
    outcomes: Sequence[Outcome] = ()
    seconds: Sequence[float] = ()
    settings: Sequence[Mapping[str, float]] = ()
    problem: str | None = None
    applies: bool = True  # False where the method is not made for this task, rather than failed


@dataclass(frozen=True, kw_only=True)
class CompareReport:
    """The contents of a report on several methods that were scored on the same rows."""

    target: str
    methods: Sequence[MethodRuns]
    constant: Outcome
    scored_rows: str
    metric: str = "average"
    baseline_name: str = "erm"  # one of `methods`, if it was run
    seen_groups: Collection[str] | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Region:
    """Rows that meet all the `conditions`. Its error or RMSE is from rows that took no part in finding it."""

    conditions: list[str]
    rows: int
    share_of_loss: float
    value: float
    low: float
    high: float
    elsewhere: float


@dataclass(frozen=True)
class NewRows:
    """`expected` is the error or RMSE to expect over all of them, from `low` to `high` with 95% confidence.

    So many rows are `untested`, beyond all that the forecast was checked on. The lists hold row numbers.
    """

    rows: int
    expected: float
    outside: int
    riskiest: list[int]
    farthest: list[int]
    low: float | None = None
    high: float | None = None
    untested: int = 0


@dataclass(frozen=True)
class PrincipleCheck:
    """The largest loss along bridges between the rows, beside the largest at the rows."""

    loss: str
    sigma: float
    bridge_points: int
    largest_at_rows: float
    largest_on_bridges: float
    share_above: float  # of the bridge points, those beyond the largest at the rows
    held: bool

    @property
    def ratio(self) -> float | None:
        """Of the two largest losses. Reports show this, since the largest at the rows is one row's own."""
        return self.largest_on_bridges / self.largest_at_rows if self.largest_at_rows else None


@dataclass(frozen=True, kw_only=True, eq=False)
class AuditReport:
    """The contents of a report on an audited model."""

    target: str
    model: Outcome
    constant: Outcome
    scores: Scores
    regions: Sequence[Region] = ()
    periods: Sequence[PeriodScore] = ()
    suspects: Sequence[int] = ()  # row numbers, the likeliest first
    new: NewRows | None = None
    principle: PrincipleCheck | None = None
    features: np.ndarray | None = None
    expected_loss: np.ndarray | None = None  # of each row, from the other rows
    columns: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()
