"""`elliptic audit`: from table files to a folder of findings."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from elliptic_loss.auditing.audit import audit
from elliptic_loss.auditing.result import Audit
from elliptic_loss.io.tables.reading import Layout, read_table
from elliptic_loss.workflows.outputs import REPORT_FILE, check_folder

_DETECT = Layout()


def run_audit(
    data: Path,
    *,
    target: str,
    predictions: Sequence[str],
    out: Path,
    new: Path | None = None,
    layout: Layout = _DETECT,
    overwrite: bool = False,
    **options: Any,
) -> Audit:
    """Audit a table file with the `options` of `audit`, and save the result in the folder `out`."""
    check_folder(out, [REPORT_FILE, "audit.json", "suspects.csv", "new_rows.csv"], overwrite)
    frame = read_table(data, layout, [target, *predictions, *options.get("groups", ())], notes := list[str]())
    # The names given are for the audited table, which has a target column more.
    new_frame = new and read_table(new, replace(layout, names=None), list(frame.columns), notes)
    result = audit(frame, target=target, predictions=predictions, new=new_frame, **options)
    result.report.notes.extend(notes)
    result.save(out)
    return result
