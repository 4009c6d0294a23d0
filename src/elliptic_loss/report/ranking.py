"""The methods of a comparison in order of merit."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

from elliptic_loss.metrics.definitions import METRICS
from elliptic_loss.metrics.intervals import Difference, Interval, are_identical, interval, paired_difference
from elliptic_loss.report.contents import CompareReport, MethodRuns


@dataclass(frozen=True)
class RankedRow:
    """One line of a ranking. `asdict` gives strict JSON. A method has no difference to itself."""

    method: str
    status: Literal["ranked", "reference", "failed", "does not apply"]
    rank: int | None = None
    seeds: int = 0
    score: Interval | None = None  # in the report's metric
    average: Interval | None = None
    worst: Interval | None = None
    seconds: float | None = None  # per fit
    to_best: Difference | None = None
    to_baseline: Difference | None = None
    settings: list[dict] = field(default_factory=list)
    problem: str | None = None
    identical_to: str | None = None  # the first method above it that gave the same answers


def ranked_rows(report: CompareReport) -> list[RankedRow]:
    """The methods that ran, the best first; then the constant predictor; then those that did not run."""
    metric = report.metric
    ran = [method for method in report.methods if method.outcomes]
    scores = {method.name: interval(method.outcomes, metric) for method in ran}
    sign = -1 if METRICS[metric].higher_is_better else 1
    twin = {m.name: next(o.name for o in ran if are_identical(o.outcomes, m.outcomes)) for m in ran}
    # Equal scores share a rank, and the baseline comes first among them.
    merit = {method.name: sign * scores[twin[method.name]].estimate for method in ran}
    ran.sort(key=lambda method: (merit[method.name], method.name != report.baseline_name))
    best = ran[0] if ran else None
    baseline = next((method for method in ran if method.name == report.baseline_name), None)

    def row(method: MethodRuns, rank: int | None) -> RankedRow:
        def against(other: MethodRuns | None) -> Difference | None:
            if other is None or other is method:
                return None
            return paired_difference(method.outcomes, other.outcomes, metric)

        first = next((other for other in ran if rank and twin[other.name] == twin[method.name]), method)
        found = {name: interval(method.outcomes, name) for name in {metric, "average", "worst"}}
        return RankedRow(
            method.name,
            "reference" if rank is None else "ranked",
            rank,
            seeds=len(method.outcomes),
            score=found[metric],
            average=found["average"],
            worst=found["worst"],
            seconds=fmean(method.seconds) if method.seconds else None,
            to_best=against(best),
            to_baseline=against(baseline),
            settings=[dict(settings) for settings in method.settings],
            problem=method.problem,
            identical_to=None if first is method else first.name,
        )

    return [
        *(row(method, 1 + sum(other < merit[method.name] for other in merit.values())) for method in ran),
        row(MethodRuns("constant", [report.constant]), None),
        *(
            RankedRow(method.name, "failed" if method.applies else "does not apply", problem=method.problem)
            for method in report.methods
            if not method.outcomes
        ),
    ]
