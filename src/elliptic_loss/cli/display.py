"""What the commands print. Users' text is never read as markup."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Self

from rich import box
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from rich.table import Table

from elliptic_loss.cells.names import listed
from elliptic_loss.metrics.intervals import Difference
from elliptic_loss.report.contents import FitReport
from elliptic_loss.report.verdicts import conclude_fit, noise_sentences, verdict
from elliptic_loss.report.wording import Scale, number, percent, settings_text, shortened

if TYPE_CHECKING:
    from elliptic_loss.bench.running import Benched
    from elliptic_loss.workflows.compare import Compared
    from elliptic_loss.workflows.experiment import Experiment

_MOST_CELLS = 12


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 220
    return console


def say(*lines: str) -> None:
    for line in lines:
        _console().print(shortened(line, 2000), soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for position, title in enumerate(header):
        table.add_column(title, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(shortened, row))
    _console().print(table)


class Terminal:
    """Prints how the data was read, and shows a progress bar if the output is a terminal."""

    def __enter__(self) -> Self:
        console = Console(stderr=True)
        columns = (*Progress.get_default_columns(), TimeElapsedColumn())
        self._bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._notes: list[str] = []
        self._said = 0
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
        say(*(f"Note: {note}" for note in self._notes[self._said :]))

    def read(self, experiment: "Experiment") -> None:
        target = experiment.train.target.reading
        classes = f" of {listed(target.classes, 10)}" if target.classes else ""
        say(f"Target {target.name!r}: {target.task}{classes}, from {len(experiment.train):,} rows.")
        kinds: dict[str, list[str]] = {}
        for name, kind in experiment.columns:
            label = f"{kind} (dropped)" if kind in ("id", "constant") else kind
            kinds.setdefault(label, []).append(name)
        say(*(f"  {kind}: {listed(names, 40)}" for kind, names in kinds.items()))
        self._notes, self._said = experiment.notes, len(experiment.notes)
        say(*(f"Note: {note}" for note in experiment.private_notes + experiment.notes))

    def task(self, name: str) -> Callable[[float], None]:
        self._bar.start()
        for earlier in self._bar.task_ids:
            self._bar.update(earlier, visible=False)
        task = self._bar.add_task(name, total=1)
        return lambda share: self._bar.update(task, completed=share, visible=share < 1)


def show_fit(report: FitReport) -> None:
    scores = list(report.scores.values())
    average, worst = Scale.of("average", report.model), Scale.of("worst", report.model)
    chosen = " + ".join(settings_text(trial.settings) for trial in report.candidates if trial.weight)
    say(
        "",
        f"Chosen on held-out rows: {chosen}.",
        *filter(None, [" ".join(report.beyond)]),
        report.scored_rows,
    )
    rows = [[f"{average.title} (rows count equally)", *(average.value(s.average) for s in scores)]]
    if len(scores[0].cells) > 1:
        rows.append([worst.title, *(worst.value(s.worst) for s in scores)])
        by_name = [{cell.name: cell.value for cell in s.cells} for s in scores]
        for cell in scores[0].cells[:_MOST_CELLS]:
            seen = "" if cell.seen is None else ", seen in training" if cell.seen else ", new"
            name = f"  {shortened(report.cell_title(cell), 50)} ({cell.size:,} rows{seen})"
            rows.append([name, *(worst.value(values[cell.name]) for values in by_name)])
    if len(scores[0].recall) == 2:
        for label in scores[0].recall:
            rows.append([f"recall of {label}", *(percent(s.recall[label]) for s in scores)])
    if scores[0].auroc is not None:
        rows.append(["AUROC", *(number(s.auroc) for s in scores)])
        rows.append(["average precision", *(number(s.average_precision) for s in scores)])
    show_table(["", *report.scores], rows)
    if report.periods:
        figures = [
            [p.name, f"{p.rows:,}", average.value(p.value), average.value(p.expected)] for p in report.periods
        ]
        show_table(["period", "rows", average.title, "expected"], figures)
    for group in report.found_groups:
        marks = "; ".join(group.marks) or f"see rows {', '.join(map(str, group.examples))}"
        say(f"Found a minority of {group.label!r} against a shortcut ({percent(group.share)}): {marks}.")
    say(*(noise_sentences(report.noise) if report.noise else ()), "", *conclude_fit(report).paragraphs)


def show_comparison(compared: "Compared") -> None:
    report = compared.report
    scale = Scale.of(report.metric, report.constant)
    scales = {metric: Scale.of(metric, report.constant) for metric in ("average", "worst")}
    if report.metric not in scales:
        scales = {"score": scale} | scales

    def gap(difference: Difference | None) -> str:
        if difference is None:
            return ""
        return f"{difference.verdict} ({scale.signed(difference.low)} to {scale.signed(difference.high)})"

    say("", report.scored_rows)
    rows = []
    for row in compared.rows:
        if row.score:
            figures = [shown.value(getattr(row, field).estimate) for field, shown in scales.items()]
            gaps = gap(row.to_best), gap(row.to_baseline)
            rows.append([row.method, *figures, number(row.seconds, 2), *gaps])
    titles = [shown.title for shown in scales.values()]
    show_table(["method", *titles, "seconds", "against the best (95%)", "against erm (95%)"], rows)
    problems = [f"{row.method} {row.status}: {row.problem}" for row in compared.rows if row.problem]
    say(*problems, verdict(report))


def show_benchmark(done: "Benched") -> None:
    for task, rows in done.table.groupby("task", sort=False):
        rows = rows.drop(columns="task").loc[:, lambda table: (table != "").any()]
        say("", str(task))
        show_table(list(rows.columns), rows.to_numpy().tolist())
    if done.summary:
        show_table(["elliptic's", "geometric mean over the tasks"], done.summary.items())
    if published := done.protocol.get("published"):
        show_table(["published", ""], published.items())
    if remark := done.protocol.get("remark"):
        say(remark)
    say(f"Mean ± standard deviation over seeds, on {done.hardware}.")
