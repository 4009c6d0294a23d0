"""`elliptic audit`: from table files to a folder of findings."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from elliptic_loss.auditing.audit import audit
from elliptic_loss.auditing.result import AUDIT_FILES, Audit
from elliptic_loss.cells.names import possible_names, split_names
from elliptic_loss.io.tables.reading import Layout, read_table
from elliptic_loss.settings import ColumnSettings, Settings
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
    notes: list[str] | None = None,
    **options: Any,
) -> Audit:
    """Audit a table file with the `options` of `audit`, and save the result in the folder `out`.

    Notes on reading the files may quote a cell, so they go to `notes` and not into the report.
    """
    with claimed(out):
        check_replaceable(out, AUDIT_FILES, overwrite)
        named = [target, *possible_names([*predictions, *options.get("groups", ())])]
        frame = read_table(data, layout, named, notes)
        lists = {name: options[name] for name in options.keys() & vars(ColumnSettings()).keys()}
        split, predictions = Settings(**lists).with_lists_split(frame), split_names(frame, predictions)
        options |= {name: getattr(split, name) for name in lists}
        # The names given are for the audited table, which has a target column more.
        new_frame = new and read_table(new, replace(layout, names=None), list(frame.columns), notes)
        result = audit(frame, target=target, predictions=predictions, new=new_frame, **options)
        result.save(out)
    return result
