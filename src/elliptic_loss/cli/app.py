"""The `elliptic` command. Each command imports its workflow when it runs, so that `--help` is quick."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from elliptic_loss.cli.expanding import expanding
from elliptic_loss.cli.flags import (
    ColumnFlags,
    Data,
    ExperimentFlags,
    FileFlags,
    ImageColumn,
    Model,
    Out,
    Overwrite,
    Seed,
    given,
)
from elliptic_loss.cli.streams import prepare_streams
from elliptic_loss.errors import InputError, MissingExtraError, TrainingError, shell_terms

app = Typer(
    help="Train models that stay right on noisy labels, rare groups and shifted data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _option(metavar: str, help: str, **more: Any) -> Any:
    return Option(metavar=metavar, help=help, **more)


@contextmanager
def _loading() -> Iterator[None]:
    """Spare the garbage collector the libraries' many objects, which live as long as the process does."""
    if "torch" in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@app.command()
def demo(seed: Seed = 0) -> None:
    """Learn digits despite wrong labels and a shortcut, beside boosted trees. It needs no download."""
    from elliptic_loss.cli import display
    from elliptic_loss.report.wording import percent
    from elliptic_loss.workflows.demo import demo

    display.say("Simulating two faults of real data on scikit-learn's handwritten digits …", "")
    for act in demo(seed):
        display.say(act.story)
        display.show_table(["", act.title], [[name, percent(error)] for name, error in act.errors.items()])
    display.say("On your own table: elliptic fit data.csv --target COLUMN --out run")


@app.command()
@expanding
def fit(
    out: Out,
    flags: ExperimentFlags,
    method: Annotated[str, _option("NAME", "elliptic, elliptic-iw, erm or another baseline.")] = "elliptic",
    keep: Annotated[
        list[str] | None, _option("COL", "Copy a column into labels.csv and review.csv.", show_default=False)
    ] = None,
    checked: Annotated[
        list[Path] | None, _option("FILE", "A review.csv with true labels filled in.", show_default=False)
    ] = None,
    review: Annotated[int, _option("N", "How many rows review.csv asks about.", min=1)] = 100,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    resume: Annotated[bool, Option("--resume", help="Continue an interrupted run.")] = False,
    checkpoint_every: Annotated[
        float | None,
        _option("SECONDS", "How often a run is saved: 30, or longer for a large network.", min=0),
    ] = None,
) -> None:
    """Train a model, score it beside ERM, and write it with a report and the labels that look wrong."""
    from elliptic_loss.cli import display
    from elliptic_loss.report.contents import THUMBNAILS_FILE
    from elliptic_loss.workflows.fit import fit

    settings = flags.settings(method=method, random_state=seed)
    with display.Terminal() as terminal:
        files = flags.data_files(*checked or ())
        report = fit(files, settings, out, terminal, overwrite, resume, checkpoint_every, keep or (), review)
    if report is not None:
        display.show_fit(report)
        display.say(f"Wrote model.elliptic, metrics.json and report.html in {out}")
        labels, to_check = (out / name for name in report.label_files)
        display.say(
            f"{labels} has each label's chance of being wrong. To correct them, fill in the last column of "
            f"{to_check}, and fit again with --checked."
        )
        if report.has_images:
            display.say(f"Example images are in {out / THUMBNAILS_FILE}, for your own review.")


@app.command()
@expanding
def predict(
    model: Model,
    data: Data,
    out: Annotated[Path, _option("FILE", "A .csv, .tsv, .parquet or .xlsx file.", show_default=False)],
    files: FileFlags,
    keep: Annotated[list[str] | None, _option("COL", "Copy a column.", show_default=False)] = None,
    coverage: Annotated[float | None, _option("P", "Add intervals or sets that cover this share.")] = None,
    reasons: Annotated[
        int, _option("N", "Name the N columns with the largest parts in each answer.", min=0)
    ] = 0,
    image_column: ImageColumn = None,
    device: Annotated[str | None, _option("NAME", "Where encoders run; as in the fit by default.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write each row's prediction, its expected loss, and its distance from the training data."""
    with _loading():
        from elliptic_loss.cli import display
        from elliptic_loss.report.verdicts import expectation
        from elliptic_loss.workflows.predict import predict

    reading: dict[str, Any] = {"layout": files.layout(), "notation": files.notation()}
    done = predict(
        model,
        data,
        out,
        keep=keep or (),
        image_column=image_column,
        coverage=coverage,
        reasons=reasons,
        device=device,
        overwrite=overwrite,
        **reading,
    )
    wrote = f"Wrote {done.rows:,} rows to {out}; {done.outside:,} lie outside the training data."
    display.say(wrote, *(expectation(done.outlook.score(), "validation") if done.rows else ()), *done.notes)


@app.command()
def export(
    model: Model,
    out: Annotated[Path, _option("FILE", "The .onnx file.", show_default=False)],
    coverage: Annotated[float | None, _option("P", "That of its intervals or sets; 0.9 by default.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model of a table as ONNX, which takes the raw columns and runs without Python or torch."""
    from elliptic_loss.cells.names import listed
    from elliptic_loss.cli import display
    from elliptic_loss.workflows.export import export

    graph = export(model, out, coverage, overwrite)
    inputs, outputs = ([each.name for each in side] for side in (graph.input, graph.output))
    display.say(f"Wrote {out}.", f"Inputs: {listed(inputs, 40)}.", f"Outputs: {', '.join(outputs)}.")


@app.command()
@expanding
def compare(
    out: Out,
    flags: ExperimentFlags,
    methods: Annotated[str | None, _option("A,B,C", "All of them by default.", show_default=False)] = None,
    metric: Annotated[
        str | None, Option(help="average, worst, log-loss or auroc; the objective by default.")
    ] = None,
    seeds: Annotated[int, Option(min=1, help="How many seeds, counting up from --seed.")] = 3,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Rank methods on the same splits. Run it again to continue after an interruption."""
    from elliptic_loss.cli import display
    from elliptic_loss.workflows.compare import ALL_METHODS, compare

    names = ALL_METHODS if methods is None else [name.strip().lower() for name in methods.split(",")]
    settings = flags.settings(random_state=seed)
    with display.Terminal() as terminal:
        done = compare(flags.data_files(), settings, out, terminal, names, seeds, metric, overwrite)
    display.show_comparison(done)
    display.say(f"Wrote compare.json and report.html in {out}")
    if all(row.rank is None for row in done.rows):
        raise TrainingError("No method gave a result.")


@app.command()
@expanding
def audit(
    data: Annotated[Path, Argument(help="A table of held-out rows, with targets and predictions.")],
    target: Annotated[str, _option("COL", "The true values or labels.", show_default=False)],
    prediction: Annotated[list[str], _option("COL", "Predictions, or each class's probability.")],
    out: Out,
    columns: ColumnFlags,
    files: FileFlags,
    new: Annotated[Path | None, _option("DATA", "Rows without targets, to forecast.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Find where any model fails, which labels look wrong, and what to expect on new rows."""
    from elliptic_loss.cli import display
    from elliptic_loss.workflows.audit import run_audit

    layout, options = files.layout(), given(columns) | files.notation()
    options.update(new=new, random_state=seed, overwrite=overwrite, notes=(notes := list[str]()))
    result = run_audit(data, target=target, predictions=prediction, out=out, layout=layout, **options)
    display.say(*notes, *result.summary(), f"Wrote audit.json, report.html and the tables of rows in {out}")


@app.command()
def bench(
    name: Annotated[
        str,
        Argument(help="loops, peers, speed, gpu, moons, or one of the paper's experiments, such as crime."),
    ],
    out: Out,
    data: Annotated[Path, _option("DIR", "The public data. What it lacks is downloaded.")] = Path("data"),
    seeds: Annotated[int | None, Option(min=1, help="The protocol's number by default.")] = None,
    methods: Annotated[str | None, _option("A,B,C", "Only these of the protocol's methods.")] = None,
    task: Annotated[list[str] | None, _option("NAME", "Only this task of the protocol.")] = None,
    reduced: Annotated[bool, Option("--reduced", help="A smaller form that a CPU can run.")] = False,
    development: Annotated[bool, Option("--development", help="Score a split of the training rows.")] = False,
) -> None:
    """Run a benchmark, and print our figures beside the published ones. Run it again to continue."""
    from elliptic_loss.bench.running import bench
    from elliptic_loss.cli import display

    names = () if methods is None else methods.split(",")
    done = bench(
        name, data, out, seeds, names, task or (), reduced=reduced, development=development, say=display.say
    )
    display.show_benchmark(done)
    if done.failed:
        raise TrainingError(f"These checks failed: {', '.join(done.failed)}.")


def main() -> None:
    prepare_streams()
    try:
        with shell_terms():
            app(prog_name="elliptic")
    except (InputError, TrainingError, MissingExtraError, OSError, MemoryError) as error:
        sys.exit(f"Error: {' '.join(str(error).split()) or 'There is not enough memory.'}")
