"""Public tables as people have them: raw columns, in their source's order.

Each file has a column `split`. The validation rows, which stand in for the test rows in development, are
shifted from the other training rows in the way that the test rows are shifted from all of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from elliptic_loss.bench.datasets import SplitTable
from elliptic_loss.errors import InputError
from elliptic_loss.io.images.sets import TEST, TRAIN, VALIDATION


def read_real(folder: Path, name: str) -> pd.DataFrame:
    if not (path := folder / "real" / f"{name}.parquet").exists():
        raise InputError(f"{path} is missing. The manual's page on benchmarks says what it holds.")
    return pd.read_parquet(path)


def _latest(train: pd.DataFrame) -> np.ndarray:
    return np.arange(len(train)) >= 0.7 * len(train)


def _where(column: str, value: object) -> Callable[[pd.DataFrame], np.ndarray]:
    return lambda train: (train[column].astype(str) == str(value)).to_numpy()


@dataclass(frozen=True)
class RealTable:
    """Loads a table. `validation` picks from the training rows, and `prose` names the columns of text."""

    name: str
    target: str
    classification: bool = False
    validation: Callable[[pd.DataFrame], np.ndarray] | None = None
    prose: tuple[str, ...] = ()

    def __call__(self, folder: Path, seed: int) -> SplitTable:
        table = read_real(folder, self.name)
        split, y = np.where(table.pop("split") == "test", TEST, TRAIN), table.pop(self.target)
        if self.validation is not None:
            split[split == TRAIN] = np.where(self.validation(table[split == TRAIN]), VALIDATION, TRAIN)
        values = pd.factorize(y, sort=True)[0] if self.classification else y.to_numpy(float)
        return SplitTable(table, values, split, self.classification, prose=self.prose)


REAL_TABLES = {
    table.name: table
    for table in (
        RealTable("electricity", "class", True, _latest),
        RealTable("bank_marketing", "y", True, _latest),
        RealTable("gas_turbine_nox", "NOX", False, _where("year", 2013)),
        RealTable("king_county", "price", False, _latest),
        RealTable("airbnb_nyc", "log_price", False, _where("neighbourhood_group", "Brooklyn"), ("name",)),
        RealTable("diabetes_readmission", "readmitted", True, _where("admission_type_id", 2)),
        RealTable("amazon_access", "ACTION", True),
        RealTable("employee_salaries", "current_annual_salary"),
        RealTable("clothing_reviews", "Rating", prose=("Title", "Review Text")),
    )
}
