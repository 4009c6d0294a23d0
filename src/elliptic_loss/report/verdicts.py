"""The conclusion of each report in words, for the top of the page and for the terminal."""

from collections.abc import Sequence
from typing import NamedTuple

from elliptic_loss.forecast.outlook import ExpectedScore
from elliptic_loss.metrics.intervals import Difference, Verdict, are_identical, interval, paired_difference
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.report.contents import AuditReport, CompareReport, FitReport, LabelNoise
from elliptic_loss.report.fitness import against_a_constant, has_rare_class, next_steps, weakest
from elliptic_loss.report.ranking import RankedRow, ranked_rows
from elliptic_loss.report.wording import Scale, counted, number, percent, shortened

_MANY_UNTESTED = 0.1
_CONSTANT = "a constant prediction"
_FINDINGS = {
    "better": "did better than",
    "worse": "did worse than",
    "no clear difference": "showed no clear difference from",
}
_REVERSED: dict[Verdict, Verdict] = {"better": "worse", "worse": "better"}


class Conclusion(NamedTuple):
    """A report's opening sentences, and whether they are good news, bad news or neither.

    A training report's also say where the model is `weakest`, the `next_steps`, and if the `method` helped.
    """

    tone: Verdict
    sentences: list[str]
    weakest: Sequence[str] = ()
    next_steps: Sequence[str] = ()
    method: Sequence[str] = ()

    @property
    def paragraphs(self) -> list[str]:
        return [
            " ".join(part) for part in (self.sentences, self.weakest, self.next_steps, self.method) if part
        ]


def verdict(report: FitReport | CompareReport | AuditReport) -> str:
    """The report's conclusion as plain text."""
    if isinstance(report, CompareReport):
        return " ".join(conclude_compare(report, ranked_rows(report)).sentences)
    conclusion = conclude_fit(report) if isinstance(report, FitReport) else conclude_audit(report)
    return " ".join(conclusion.paragraphs)


def conclude_fit(report: FitReport) -> Conclusion:
    tone, sentences = against_a_constant(report)
    return Conclusion(tone, sentences, weakest(report), next_steps(report, tone), _whether_it_helped(report))


def _whether_it_helped(report: FitReport) -> list[str]:
    if report.baseline is None:
        return []
    metric = "log-loss" if report.metric == "average" and has_rare_class(report) else report.metric
    if are_identical([report.model], [report.baseline]):
        sentences = [
            f"{report.method} and {report.baseline_name} are identical: they gave every row the same answer."
        ]
    else:
        sentences = _versus(report.method, report.model, report.baseline_name, report.baseline, metric, True)[
            1
        ]
    kept = [candidate for candidate in report.candidates if candidate.weight > 0]
    if kept and all(candidate.settings.get("sigma") == 0 for candidate in kept):
        sentences.append("Validation chose to train with no bridge.")
    return sentences


def noise_sentences(noise: LabelNoise) -> list[str]:
    """Say how many training labels are wrong, and how far to trust that."""
    if not noise.checked:
        return [
            f"About {percent(noise.share)} of the training labels look wrong to the model. Without checked "
            "rows, it takes some hard rows for errors, and misses errors that follow a pattern."
        ]
    span = "" if noise.interval is None else " (95% interval {} to {})".format(*map(percent, noise.interval))
    sentences = [
        f"Checking found {counted(noise.wrong, 'wrong label')} in {counted(noise.checked, 'row')}, "
        f"which makes about {percent(noise.share)} of all{span}."
    ]
    if not noise.representative:
        sentences.append(
            "The checked rows are more or less doubtful than the others, so scores on them say little "
            "about the rest, and only rows like them were corrected. Check the rows that review.csv lists."
        )
    return sentences


def conclude_audit(report: AuditReport) -> Conclusion:
    tone, sentences = _versus("The model", report.model, _CONSTANT, report.constant, "average")
    scale, scores = Scale.of("worst", report.model), report.scores
    if len(scores.cells) > 1:
        sentences.append(
            f"Its {scale.title} is {scale.value(scores.worst)} ({scale.span(*scores.worst_interval)}), "
            f"on the {counted(scores.worst_size, 'row')} of “{shortened(scores.worst_name)}”."
        )
    for region in report.regions[:1]:
        sentences.append(
            f"Where {' and '.join(region.conditions)}, its {'error' if scale.is_percent else 'RMSE'} is "
            f"{scale.value(region.value)}, against {scale.value(region.elsewhere)} elsewhere."
        )
    if report.suspects:
        sentences.append(f"{counted(len(report.suspects), 'row')} may have a wrong target.")
    if new := report.new:
        score = ExpectedScore(new.rows, new.untested, scale.is_percent, new.expected, new.low, new.high)
        sentences += expectation(score, "the audit")
        sentences.append(
            f"New rows outside the audited data: {new.outside:,} ({percent(new.outside / new.rows)})."
        )
    if check := report.principle:
        times = "" if check.ratio is None else f" ({number(check.ratio)} times as large)"
        sentences.append(
            f"Between the rows its largest {check.loss} was {'within' if check.held else 'above'} "
            f"the largest at the rows{times}."
        )
    return Conclusion(tone, sentences)


def expectation(score: ExpectedScore, known: str) -> list[str]:
    """Say what to expect of a batch, and whether it lies beyond what the forecast has `known`."""
    scale = Scale("an error" if score.classes else "an RMSE", score.classes)
    interval = (
        ""
        if score.low is None or score.high is None
        else f" (95% interval {scale.span(score.low, score.high)})"
    )
    sentences = [
        f"On {counted(score.rows, 'new row')}, expect {scale.title} of {scale.value(score.value)}{interval}."
    ]
    if score.untested >= _MANY_UNTESTED * score.rows:
        sentences.append(
            f"{percent(score.untested / score.rows)} of them lie beyond all that {known} saw, so the true "
            "figure may be far worse. Only labels can tell."
        )
    return sentences


def conclude_compare(report: CompareReport, rows: Sequence[RankedRow]) -> Conclusion:
    best, scale = rows[0], Scale.of(report.metric, report.constant)
    if best.rank is None or best.score is None:
        return Conclusion("worse", ["No method gave a result."])
    level = [row for row in rows if row.to_best and row.to_best.verdict != "worse"]
    tied, value = (
        [row.method for row in level if row.rank],
        f"{scale.title} {scale.value(best.score.estimate)}",
    )
    lead = f"{best.method} ranks first, with {value}"
    if tied:
        lead = f"No one method is clearly best. {best.method} has {value}"
    rival, gap = report.baseline_name, best.to_baseline
    if gap is None and (behind := rows[1].to_best):  # the baseline won, or was not run
        rival = rows[1].method if rows[1].rank else _CONSTANT
        reverse = _REVERSED.get(behind.verdict, behind.verdict)
        gap = Difference(-behind.estimate, -behind.high, -behind.low, reverse)
    twins = [row.method for row in rows if row.identical_to == best.method]
    is_clear = gap is not None and gap.verdict == "better"
    if gap is not None and rival not in twins:
        lead += f", and is {'' if is_clear else 'not '}clearly ahead of {rival}: "
        lead += f"a difference of {scale.difference(gap)}"
    sentences = [f"{lead}."]
    if twins:
        sentences.append(f"It is identical to {', '.join(twins)}: they gave every row the same answer.")
    if names := [name for name in tied if name not in twins]:
        sentences.append(f"There is no clear difference between it and {', '.join(names)}.")
    is_clear &= not tied
    if any(row.status == "reference" for row in level):
        sentences.append(f"It is not clearly better than {_CONSTANT}.")
        is_clear = False
    if failed := [row.method for row in rows if row.status == "failed"]:
        sentences.append(f"Failed: {', '.join(failed)}.")
    return Conclusion("better" if is_clear else "no clear difference", sentences)


def _versus(
    name: str, model: Outcome, other_name: str, other: Outcome, metric: str, helps: bool = False
) -> tuple[Verdict, list[str]]:
    scale, gap = Scale.of(metric, model), paired_difference([model], [other], metric)
    ours, theirs = (scale.value(interval([outcome], metric).estimate) for outcome in (model, other))
    finding = _FINDINGS[gap.verdict]
    if helps and gap.verdict != "better":
        finding = f"did not help{'' if gap.verdict == 'worse' else ' measurably'}, and {finding}"
    return gap.verdict, [
        f"{name} {finding} {other_name}: {scale.title} {ours} against {theirs}, "
        f"a difference of {scale.difference(gap)}."
    ]
