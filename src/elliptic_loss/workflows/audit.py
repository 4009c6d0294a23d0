"""`elliptic audit`: from table files to a folder of findings."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from elliptic_loss.auditing.audit import audit
from elliptic_loss.auditing.result import AUDIT_FILES, Audit
from elliptic_loss.io.tables.reading import Layout, read_table
from elliptic_loss.workflows.outputs import check_replaceable, claimed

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
    with claimed(out):
        check_replaceable(out, AUDIT_FILES, overwrite)
        named, notes = [target, *predictions, *options.get("groups", ())], list[str]()
        frame = read_table(data, layout, named, notes)
        # The names given are for the audited table, which has a target column more.
        new_frame = new and read_table(new, replace(layout, names=None), list(frame.columns), notes)
        result = audit(frame, target=target, predictions=predictions, new=new_frame, **options)
        result.report.notes.extend(notes)
        result.save(out)
    return result
