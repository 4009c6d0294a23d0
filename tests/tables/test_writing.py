from decimal import Decimal

import pandas as pd
import pytest
from openpyxl import load_workbook

from elliptic_loss.errors import InputError
from elliptic_loss.features.schema import Schema
from elliptic_loss.io.tables.reading import read_table
from elliptic_loss.io.tables.writing import check_writable_table, write_table

RISKY = pd.DataFrame({"=head": ["=1+1", "-1", "@x", "-2+3"], "n": [-1.5, 2, None, 4]})


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "xlsx"])
def test_a_written_table_reads_back(tmp_path, suffix):
    frame = pd.DataFrame(
        {
            "label": ["é,\t", "b\nc", None],
            "p": [1.234, None, -3],
            "day": pd.date_range("2024-01-01", periods=3),
        }
    )
    write_table(frame, tmp_path / f"out.{suffix}")
    schema = Schema.infer(frame)
    back = schema.read(read_table(tmp_path / f"out.{suffix}")).reset_index(drop=True)
    pd.testing.assert_frame_equal(back, schema.read(frame))


def test_formulas_stay_text_in_a_text_file(tmp_path):
    write_table(RISKY, tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines == ["'=head,n", "'=1+1,-1.5", "-1,2.0", "'@x,", "'-2+3,4.0"]
    assert RISKY.iloc[0, 0] == "=1+1"


def test_formulas_stay_text_in_a_sheet(tmp_path):
    write_table(RISKY, tmp_path / "out.xlsx")
    sheet = load_workbook(tmp_path / "out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [
        (t, "s") for t in ["=head", *RISKY["=head"]]
    ]
    assert sheet["B2"].value == -1.5


def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch):
    def fill_the_disk(self, path, **options):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "out.csv").write_text("earlier")
    monkeypatch.setattr(pd.DataFrame, "to_csv", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        write_table(RISKY, tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(("name", "message"), [("out.json", "must end in"), ("no/out.csv", "does not exist")])
def test_a_bad_path_is_refused_beforehand(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        check_writable_table(tmp_path / name)


@pytest.mark.parametrize(
    "value",
    [
        1234567890123456789,
        -(10**15) - 1,
        0.1 + 0.2,
        float("inf"),
        Decimal("12345678901234567.89"),
        "a\x01b\x1fc",
        "a\r\nb",
        "_x0041_ and _x000D_",
        "#N/A",
        "x" * 32_767,
        pd.Timestamp("1850-03-04 05:06:07"),
        pd.Timestamp("2024-03-04 05:06:07.000008"),
        pd.Timestamp("2024-03-04 05:06:07", tz="Asia/Tokyo"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_sheet_changes_no_value(tmp_path, value):
    write_table(pd.DataFrame({"a": [value], "b": [1]}), tmp_path / "out.xlsx")
    assert read_table(tmp_path / "out.xlsx", expected=["a"])["a"].tolist() == [str(value)]


@pytest.mark.parametrize("text", ["x" * 32_768, "😀" * 20_000], ids=["letters", "pairs"])
def test_text_that_a_sheet_would_cut_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"Column 'a' .* Write CSV or Parquet"):
        write_table(pd.DataFrame({"a": [text]}), tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())
