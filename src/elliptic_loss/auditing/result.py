"""What an audit found, and the files that it is saved as."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from elliptic_loss.files import replacing_together, write_json
from elliptic_loss.io.tables.writing import write_table
from elliptic_loss.metrics.scores import Scores, score
from elliptic_loss.report.contents import AuditReport, PrincipleCheck, Region
from elliptic_loss.report.verdicts import conclude_audit

AUDIT_FILES = ("suspects.csv", "new_rows.csv", "audit.json", "report.html")


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The findings of `audit`.

    The tables keep the index of the rows given, and count them from 1 in the column `row`.

    Args:
        report: What the report's page is made from.
        rows: Each audited row's `loss`, `expected_loss` and `region` (1 is the worst, 0 is none).
        suspects: The rows whose target may be wrong, the likeliest first.
        new_rows: Each new row's `expected_loss` and `distance`, and whether it lies `outside` the data.

    Examples:
        >>> from elliptic_loss import audit
        >>> rows = pd.DataFrame({"guess": range(100), "price": [row + row % 7 / 9 for row in range(100)]})
        >>> rows.loc[41, "price"] = 900
        >>> audit(rows, target="price", predictions="guess").suspects["row"].tolist()[0]
        42
    """

    report: AuditReport
    rows: pd.DataFrame
    suspects: pd.DataFrame
    new_rows: pd.DataFrame | None = None

    @property
    def scores(self) -> Scores:
        """Overall, and by class and group with the worst first."""
        return self.report.scores

    @property
    def regions(self) -> Sequence[Region]:
        """The regions of high loss, the worst first."""
        return self.report.regions

    @property
    def principle(self) -> PrincipleCheck | None:
        """The maximum-principle check, if a model was called."""
        return self.report.principle

    def summary(self) -> list[str]:
        """Put the findings into words.

        Returns:
            A sentence for each finding, and then the notes.

        Examples:
            >>> from elliptic_loss import audit
            >>> rows = pd.DataFrame({"guess": range(100), "price": [row + 0.5 for row in range(100)]})
            >>> audit(rows, target="price", predictions="guess").summary()[0].partition(":")[0]
            'The model did better than a constant prediction'
        """
        return [*conclude_audit(self.report).sentences, *self.report.notes]

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    def to_json(self) -> dict[str, Any]:
        report = self.report
        return {
            "target": report.target,
            "summary": self.summary(),
            "scores": asdict(report.scores),
            "constant": asdict(score(report.constant)),
            "regions": [asdict(region) for region in report.regions],
            "periods": [asdict(period) for period in report.periods],
            "suspects": len(self.suspects),
            "new": report.new and asdict(report.new),
            "principle": report.principle and _shareable(report.principle),
            "columns": dict(report.columns),
        }

    def save(self, folder: str | Path) -> None:
        """Write report.html, audit.json, suspects.csv and, if there are new rows, new_rows.csv.

        Args:
            folder: Where to write them. It is made if it does not exist. An earlier audit's files there are
                replaced as a set.

        Examples:
            >>> import tempfile
            >>> from elliptic_loss import audit
            >>> rows = pd.DataFrame({"guess": range(30), "price": [row + 0.5 for row in range(30)]})
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     audit(rows, target="price", predictions="guess").save(folder)
        """
        from elliptic_loss.report.pages import write_audit_report  # matplotlib is slow to load

        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with replacing_together(folder, AUDIT_FILES) as staging:
            write_audit_report(self.report, staging / "report.html")
            write_json(staging / "audit.json", self.to_json())
            write_table(_with_lines(self.suspects), staging / "suspects.csv")
            if self.new_rows is not None:
                write_table(_with_lines(self.new_rows), staging / "new_rows.csv")


def _shareable(check: PrincipleCheck) -> dict[str, Any]:
    fields = {name: value for name, value in asdict(check).items() if not name.startswith("largest_")}
    return fields | {"ratio": check.ratio}


def _with_lines(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(line=table.index) if table.index.name == "line" else table
