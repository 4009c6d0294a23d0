import bz2
import datetime as dt
import gzip
import lzma
import subprocess
import sys
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt

from elliptic_loss import limits
from elliptic_loss.errors import InputError
from elliptic_loss.io.tables import columnar
from elliptic_loss.io.tables.reading import read_table

CELLS = {"city": ["Köln", "Oslo", "Bern"], "n": ["1.5", "", "7"]}
FRAME = pd.DataFrame({"city": CELLS["city"], "n": [1.5, None, 7]})
LONG = "x" * 1000


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def save_feather(path, table, compression="zstd"):
    with pa.ipc.new_file(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as file:
        file.write_table(table)
    return path


def save_xls(path, rows):
    sheet = (book := xlwt.Workbook()).add_sheet("data")
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            day = xlwt.easyxf(num_format_str="yyyy-mm-dd" if isinstance(cell, dt.date) else None)
            sheet.write(row, column, cell, day)
    book.save(path)
    return path


def ods_cell(text, more=""):
    return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'


def ods_row(*cells, repeats=1):
    return f'<table:table-row table:number-rows-repeated="{repeats}">{"".join(cells)}</table:table-row>'


def save_ods(path, *rows):
    spaces = " ".join(
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text")
    )
    content = (
        f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="data">'
        f"{''.join(rows)}</table:table></office:spreadsheet></office:body></office:document-content>"
    )
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped(path, {"mimetype": kind, "META-INF/manifest.xml": "<manifest/>", "content.xml": content})


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, "zip"])
@pytest.mark.parametrize("inner", ["csv", "jsonl", "xlsx", "parquet", "feather"])
def test_a_packed_table_reads_as_the_bare_one(tmp_path, pack, inner):
    bare, packed = tmp_path / f"t.{inner}", tmp_path / "packed"
    if inner in ("jsonl", "feather"):
        FRAME.to_feather(bare) if inner == "feather" else FRAME.to_json(bare, orient="records", lines=True)
    else:
        getattr(FRAME, f"to_{inner.replace('xlsx', 'excel')}")(bare, index=False)
    if pack == "zip":
        zipped(
            packed, {f"data/{bare.name}": bare.read_bytes(), f"__MACOSX/._{bare.name}": "", "README": "Hi"}
        )
    else:
        packed.write_bytes(pack(bare.read_bytes()))
    pd.testing.assert_frame_equal(read_table(packed), read_table(bare))
    assert read_table(packed)["city"].tolist() == CELLS["city"]


def test_a_zip_of_several_tables_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"'train.csv', 'test.csv', and not one table"):
        read_table(zipped(tmp_path / "t.zip", {"train.csv": "a\n1\n", "test.csv": "a\n2\n"}))


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_a_long_file_may_end_its_lines_in_any_way(tmp_path, end):
    (tmp_path / "t.csv").write_bytes((f"a,b,c{end}" + f"1,2,3{end}" * 6000).encode())
    assert read_table(tmp_path / "t.csv").shape == (6000, 3)


def test_json_lines_may_leave_out_keys_and_mix_types(tmp_path):
    lines = '{"id": 1234567890123456789, "x": 1.234}\n\n{"x": "?", "id": null, "late": [1, "é"]}\n{"x": true}'
    (tmp_path / "t.jsonl").write_text(lines, encoding="utf-8")
    frame = read_table(tmp_path / "t.jsonl")
    assert frame.index.tolist() == [1, 3, 4]
    assert frame.to_dict("list") == {
        "id": ["1234567890123456789", "", ""],
        "x": ["1.2340", "?", "True"],
        "late": ["", '[1, "é"]', ""],
    }


@pytest.mark.parametrize(
    "text", ['[{"a": 1}, {"a": 2}]', '{\n "a": 1\n}', '{"a": {"0": 1}}', '{"a": 1}\n{"a"']
)
def test_other_json_is_refused(tmp_path, text):
    (tmp_path / "t.json").write_text(text)
    with pytest.raises(InputError, match="Save it as JSON Lines"):
        read_table(tmp_path / "t.json")


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
@pytest.mark.parametrize("text", [pa.string(), pa.string_view(), pa.dictionary(pa.uint32(), pa.string())])
def test_feather_keeps_its_types(tmp_path, compression, text):
    table = pa.table({"city": pa.array(CELLS["city"], text), "n": [2**60 + 1, None, 3]})
    frame = read_table(save_feather(tmp_path / "t", table, compression))
    assert frame.to_dict("list") == {"city": CELLS["city"], "n": [2**60 + 1, None, 3]}


def test_nested_parquet_cells_are_read(tmp_path):
    columns = {"list": [["a", "b"], None], "struct": [{"s": "a"}, {"s": "b"}], "y": [1, 2]}
    columns["map"] = pa.array([[("k", "v")], []], pa.map_(pa.string(), pa.string()))
    pq.write_table(pa.table(columns), tmp_path / "t.parquet", row_group_size=1)
    first = read_table(tmp_path / "t.parquet").iloc[0]
    assert (list(first["list"]), first["struct"], first["map"]) == (["a", "b"], {"s": "a"}, [("k", "v")])


def test_an_xls_is_read_as_a_sheet(tmp_path):
    rows = [["Report"], [], ["city", "n", "day"], ["Köln", 1.5, dt.date(2024, 2, 1)]]
    frame = read_table(save_xls(tmp_path / "t.xls", rows))
    assert frame.to_dict("index") == {4: {"city": "Köln", "n": "1.5", "day": "2024-02-01"}}


def test_an_ods_is_read_with_its_repeats_and_merges(tmp_path):
    path = save_ods(
        tmp_path / "t.ods",
        ods_row("<table:table-cell/>", repeats=2),
        ods_row(ods_cell("site"), ods_cell("n")),
        ods_row(ods_cell("west"), ods_cell("5"), repeats=2),
        ods_row(ods_cell("north", 'table:number-rows-spanned="2"'), ods_cell("1")),
        ods_row("<table:covered-table-cell/>", ods_cell("2")),
        ods_row('<table:table-cell table:number-columns-repeated="16384"/>', repeats=1_048_000),
    )
    frame = read_table(path)
    assert frame.to_dict("list") == {"site": ["west", "west", "north", "north"], "n": ["5", "5", "1", "2"]}
    assert frame.index.tolist() == [4, 5, 6, 7]


def shared_strings(path):
    rows = "".join(f'<row><c r="A{row}" t="s"><v>1</v></c></row>' for row in range(1, 1001))
    strings = f"<sst><si><t>a</t></si><si><t>{LONG}</t></si></sst>"
    zipped(path, {"xl/sharedStrings.xml": strings, "xl/worksheets/sheet1.xml": rows})


def parquet_of(cells):
    return lambda path: pq.write_table(pa.table({"a": cells}), path)


def feather_of(cells):
    return lambda path: save_feather(path, pa.table({"a": cells}))


@pytest.mark.parametrize(
    "save",
    [
        shared_strings,
        lambda path: path.write_bytes(gzip.compress(b"a\n" + f"{LONG}\n".encode() * 1000)),
        lambda path: zipped(path, {"t.csv": "a\n" + f"{LONG}\n" * 1000}),
        lambda path: save_xls(path, [[LONG]] * 1000),
        lambda path: save_ods(path, ods_row(ods_cell(LONG), repeats=1000)),
        lambda path: save_ods(path, ods_row(ods_cell('a<text:s text:c="1000000"/>'))),
        parquet_of([[LONG] * 100] * 10),
        parquet_of([[0] * 10_000] * 10),
        parquet_of([{"s": [LONG]}] * 1000),
        parquet_of(pa.array([[("k", LONG)]] * 1000, pa.map_(pa.string(), pa.string()))),
        parquet_of(pa.array([LONG.encode()] * 1000, pa.binary(1000))),
        feather_of([LONG] * 1000),
        feather_of([[0] * 10_000] * 10),
        feather_of(pa.array([LONG] * 1000).dictionary_encode()),
    ],
)
def test_repeats_count_at_their_full_size(tmp_path, monkeypatch, save):
    save(path := tmp_path / "t")
    monkeypatch.setattr(limits, "MAX_TABLE_BYTES", 100_000)
    monkeypatch.delattr("elliptic_loss.io.tables.workbooks.CalamineWorkbook")
    assert path.stat().st_size < 100_000
    with pytest.raises(InputError, match="bytes or more; the limit is 100,000"):
        read_table(path)


def test_feather_as_polars_writes_it(tmp_path):
    text = pa.string_view()
    columns = {
        "list": pa.array([["a"]], pa.large_list(text)),
        "struct": pa.array([{"s": "b"}], pa.struct({"s": text})),
    }
    first = read_table(save_feather(tmp_path / "t", pa.table(columns))).iloc[0]
    assert (list(first["list"]), first["struct"]) == (["a"], {"s": "b"})


@pytest.mark.parametrize(
    "options", [{}, {"use_dictionary": False, "column_encoding": "DELTA_LENGTH_BYTE_ARRAY"}]
)
def test_a_row_group_of_much_text_comes_in_small_batches(tmp_path, monkeypatch, options):
    cells = [f"key {n}" for n in range(2000)] + [LONG] * 500
    pq.write_table(pa.table({"a": cells}), tmp_path / "t.parquet", **options)
    monkeypatch.setattr(columnar, "BATCH_BYTES", 10_000)
    with (tmp_path / "t.parquet").open("rb") as file:
        batches = list(columnar.parquet_batches(file, whole=False))
    assert max(batch.size for batch in batches) <= 20_000
    assert [cell for batch in batches for cell in batch.cells["a"].to_pylist()] == cells


def test_periods_stay_periods_in_a_process_that_has_written_none(tmp_path):
    quarters = pd.DataFrame({"q": pd.period_range("2015Q1", periods=3, freq="Q")})
    quarters.to_parquet(tmp_path / "t.parquet")
    program = "from elliptic_loss.io.tables.reading import read_table; print(read_table('t.parquet').q[1])"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path).strip() == b"2015Q1"


def test_a_feather_column_that_arrow_cannot_read_back_is_refused(tmp_path):
    pd.DataFrame({"band": pd.cut(range(30), 3)}).to_feather(tmp_path / "t.feather")
    with pytest.raises(InputError, match=r"Save it as text|field metadata"):  # Arrow 18 fails earlier
        read_table(tmp_path / "t.feather")
