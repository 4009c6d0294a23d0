"""The flags that several commands share, in sets. Nothing here imports the numerical libraries."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from elliptic_loss.errors import InputError

if TYPE_CHECKING:
    from elliptic_loss.io.tables.layout import Layout
    from elliptic_loss.settings import Settings
    from elliptic_loss.workflows.sources import DataFiles


def _flag(panel: str) -> Callable[..., Any]:
    return lambda help, *names, **more: Option(
        *names, help=help, rich_help_panel=panel, show_default=False, **more
    )


_file, _column, _train, _image = map(_flag, ("Reading files", "Columns", "Training", "Images"))

Data = Annotated[
    list[Path],
    Argument(
        help="Tables (CSV, TSV, Parquet, xlsx) with the same columns, or a set of images.", show_default=False
    ),
]
Model = Annotated[Path, Argument(metavar="DIR", help="The folder that fit wrote, or a model file.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the results.", show_default=False)]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what --out holds.")]
Seed = Annotated[int, Option(min=0, max=2**31, help="The same seed gives the same result.")]
Positive = Annotated[list[str] | None, _column("One class; the rest are the other.", metavar="LABEL")]
ImageColumn = Annotated[str | None, _image("The column of image paths.", metavar="COL")]


def given(flags: Any) -> dict[str, Any]:
    """Return the flags of one set that were given, under the names of their settings."""
    return {name: value for name, value in vars(flags).items() if value is not None}


@dataclass
class FileFlags:
    """The flags that say how a table file is laid out and how it writes its values."""

    separator: Annotated[str | None, _file("The character between cells.")] = None
    header: Annotated[bool | None, _file("Whether the first row holds names.", "--header/--no-header")] = None
    names: Annotated[str | None, _file("Names for the columns.", metavar="A,B,C")] = None
    encoding: Annotated[str | None, _file("The text encoding.")] = None
    sheet: Annotated[str | None, _file("The sheet of a workbook.")] = None
    decimal: Annotated[str | None, _file("The decimal mark: . or ,")] = None
    date_order: Annotated[str | None, _file("dmy, mdy or ymd.")] = None
    missing: Annotated[list[str] | None, _file("A value that means missing.", metavar="COL=VALUE")] = None

    def layout(self) -> "Layout":
        from elliptic_loss.io.tables.layout import Layout

        names = None if self.names is None else tuple(name.strip() for name in self.names.split(","))
        return Layout(self.separator, self.header, names, self.encoding, self.sheet)

    def notation(self) -> dict[str, Any]:
        """Return the settings that say how the file writes gaps, numbers and dates."""
        missing: dict[str, list[str]] = {}
        for column, equals, mark in (text.partition("=") for text in self.missing or ()):
            if not equals:
                raise InputError(f"--missing takes COL=VALUE, but was given {column!r}.")
            missing.setdefault(column, []).append(mark)
        return {"missing": missing or None, "decimal": self.decimal, "date_order": self.date_order}


@dataclass
class ColumnFlags:
    """The flags that give columns their roles and types."""

    groups: Annotated[
        list[str] | None, _column("Subpopulations to score apart.", "--group", metavar="COL")
    ] = None
    time: Annotated[
        str | None,
        _column("The column that orders the rows, or rows, or none; found by default.", metavar="COL"),
    ] = None
    drop: Annotated[list[str] | None, _column("Leave a column out.", metavar="COL")] = None
    categorical: Annotated[list[str] | None, _column("Read a column as categories.", metavar="COL")] = None
    numeric: Annotated[list[str] | None, _column("Read a column as numbers.", metavar="COL")] = None
    task: Annotated[str | None, _column("classification or regression; inferred by default.")] = None
    positive: Positive = None


@dataclass
class TextFlags:
    """The flags that say which columns are prose, and how it is read."""

    text: Annotated[list[str] | None, _column("Read a column as prose.", metavar="COL")] = None
    text_model: Annotated[
        str | None, _column("A sentence encoder's name or folder, or none for n-grams alone.", metavar="NAME")
    ] = None


@dataclass
class TrainingFlags:
    """The flags that set the objective, the bridges and the length of training."""

    objective: Annotated[str | None, _train("average (default), or worst: the worst label × group cell.")] = (
        None
    )
    train_on_groups: Annotated[
        bool | None,
        _train(
            "Use groups in training (default), or for validation only.",
            "--train-on-groups/--no-train-on-groups",
        ),
    ] = None
    infer_groups: Annotated[
        bool | None,
        _train(
            "With --objective worst and no groups in training, look for a shortcut (default).",
            "--infer-groups/--no-infer-groups",
        ),
    ] = None
    sigma: Annotated[float | None, _train("The bridges' noise; chosen by default.")] = None
    drift: Annotated[float | None, _train("The strength ξ of the importance weights.")] = None
    weighting: Annotated[str | None, _train("Their form: kl (default), or the paper's girsanov.")] = None
    pairing: Annotated[str | None, _train("distance, nearest, uniform, target or group.")] = None
    class_weight: Annotated[str | None, _train("balanced, to weight the classes equally.")] = None
    threshold: Annotated[float | None, _train("Predict the second of two classes from this probability.")] = (
        None
    )
    epochs: Annotated[int | None, _train("Passes over the rows; set by the data's size by default.")] = None
    folds: Annotated[int | None, _train("How many folds.")] = None
    device: Annotated[str | None, _train("auto (default), cpu, cuda or cuda:N.")] = None


@dataclass
class ImageFlags:
    """The flags that choose an image network and how it is fed."""

    backbone: Annotated[str | None, _image("small-cnn, or a timm model's name.")] = None
    freeze: Annotated[bool | None, _image("Frozen is the default on a CPU.", "--freeze/--fine-tune")] = None
    pretrained: Annotated[
        bool | None, _image("Start from timm's weights (default).", "--pretrained/--no-pretrained")
    ] = None
    size: Annotated[int | None, _image("The side that images are resized to.")] = None
    flip: Annotated[bool | None, _image("Mirror training images at random.", "--flip/--no-flip")] = None
    batch_size: Annotated[int | None, _image("Images per step, over all ranks.")] = None
    accumulate: Annotated[int | None, _image("Split each step into this many passes.")] = None


@dataclass
class ExperimentFlags:
    """The flags that `fit` and `compare` share: the data, and how to train on it."""

    data: Data
    columns: ColumnFlags
    prose: TextFlags
    training: TrainingFlags
    images: ImageFlags
    files: FileFlags
    target: Annotated[str | None, Option(metavar="COL", help="The column to predict.")] = None
    test: Annotated[Path | None, Option(metavar="DATA", help="Rows to score on.")] = None
    split_by: Annotated[list[str] | None, _column("Units that stay in one fold.", metavar="COL")] = None
    image_column: ImageColumn = None

    def data_files(self, *checked: Path) -> "DataFiles":
        from elliptic_loss.workflows.sources import DataFiles

        first, *more = self.data
        return DataFiles(
            first, self.test, self.files.layout(), self.target, self.image_column, checked, tuple(more)
        )

    def settings(self, **more: Any) -> "Settings":
        from elliptic_loss.settings import Settings

        flags = given(self.columns) | given(self.prose) | given(self.training) | given(self.images)
        return Settings(**flags, **self.files.notation(), split_by=self.split_by, **more)
