import datetime as dt
import zipfile

import pandas as pd
import pytest
from openpyxl import Workbook, load_workbook

from elliptic_loss import limits
from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.reading import Layout, read_table

CLEAN = "city,size,y\nMünchen,1.5,a\nSão Paulo,2,b\nOslo,,a\n"
CELLS = {"city": ["München", "São Paulo", "Oslo"], "size": ["1.5", "2", ""], "y": ["a", "b", "a"]}


@pytest.fixture
def read(tmp_path):
    def read(content, expected=(), notes=None, **layout):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, Layout(**layout), expected, notes)

    return read


def save_book(path, **sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\n,,\n", ",\n")),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *(title + CLEAN for title in ("Report\n\n", "Report,,\n", "Made:,today\n", "sep=,\n", "# ")),
        CLEAN + "# the end\n",
        CLEAN.replace("Oslo,", '"Oslo" , '),
        CLEAN.replace("a\n", "a,\n").replace("b\n", "b,\n"),
    ],
)
def test_ways_of_saving_give_the_same_cells(read, content):
    assert read(content).to_dict("list") == CELLS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("word", ["é", "€", "°C", "größe", "“x” – y", "ÄÖÜ§µ²", "Ñ", "à ½", "Été"])
@pytest.mark.parametrize("padding", [0, 3000])
def test_a_few_accents_are_decoded_rightly(read, word, encoding, padding):
    text = "a,b\n" + "x,1\n" * padding + f"{word},2\n"
    assert read(text.encode(encoding))["a"].iloc[-1] == word


def test_another_encoding_can_be_named(read):
    assert read("a,b\nМир,1\n".encode("cp1251"), encoding="cp1251")["a"].tolist() == ["Мир"]


@pytest.mark.parametrize("word", ["niño", "Belém", "Malmö", "Tromsø", "Þór", "così", "cœur", "België", "m²"])
@pytest.mark.parametrize("padding", [8, 30_000])
def test_one_western_word_is_not_taken_for_another_alphabet(read, word, padding):
    text = "name,value\n" + "Frank,1234\n" * padding + f"Anna,{word}"
    assert read(text.encode("cp1252"))["value"].iloc[-1] == word


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("words", [["✓", "✗"], ["Да", "Нет"], ["東京", "😀"]])
def test_unicode_is_detected_whatever_its_letters(read, words, encoding):
    text = "name,value,n\nAnna,{},1\nBob,{},2\n".format(*words)
    assert read(text.encode(encoding))["value"].tolist() == words


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("word", ["tea", "café"])
def test_control_characters_do_not_make_a_file_binary(read, word, encoding):
    frame = read(f"a\x01b\n1\x01{word}\n\x1a".encode(encoding), separator="\x01")
    assert frame.to_dict("list") == {"a": ["1"], "b": [word]}


@pytest.mark.parametrize("name", ["BMI", "ID3", "MZ", "PAR1", "OTTO"])
def test_a_name_that_begins_like_a_binary_format_is_text(read, name):
    assert read(f"{name},b\n1,é\n".encode("cp1252")).to_dict("list") == {name: ["1"], "b": ["é"]}


@pytest.mark.parametrize(
    ("content", "encoding", "word"),
    [
        (CLEAN.encode("cp1252"), "Windows-1252", "München"),
        (("a,b\n" + "x,1\n" * 99 + "Да,2\n").encode("cp1251"), "Windows-1251", "Да"),
        ("size,y\n1,2\n".encode("utf-16"), "UTF-16", "size"),
    ],
)
def test_a_guessed_encoding_is_told_with_a_word(read, tmp_path, content, encoding, word):
    read(content, notes=(notes := []))
    assert notes == [
        f"{tmp_path / 'table.csv'} was read as {encoding}. "
        f"If {word!r} is spelled wrongly, give its --encoding."
    ]


def test_there_is_no_note_where_nothing_is_in_doubt(read, tmp_path):
    notes = []
    for content in ("a,b\n1,2\n", CLEAN, CLEAN.encode("utf-8-sig")):
        read(content, notes=notes)
    read(CLEAN.encode("cp1252"), encoding="cp1252", notes=notes)
    read_table(save_book(tmp_path / "t.xlsx", data=[["a", "b"], [1, 2]]), notes=notes)
    assert notes == []


def test_the_index_is_the_line_in_the_file(read):
    frame = read('Title\n\na,b\n"two\nlines",1\n\nx,2\n')
    assert (frame.index.name, frame.index.tolist()) == ("line", [4, 7])


@pytest.mark.parametrize(
    ("content", "expected", "cells"),
    [
        ("1,2.5\n3,4\n", (), {"column_1": ["1", "3"], "column_2": ["2.5", "4"]}),
        ("1,5;7\n3,5;4\n", (), {"column_1": ["1,5", "3,5"], "column_2": ["7", "4"]}),
        ("  1   2.5\n 30   4\n", (), {"column_1": ["1", "30"], "column_2": ["2.5", "4"]}),
        ("Title,\n5,2\n3,4\n", (), {"column_1": ["5", "3"], "column_2": ["2", "4"]}),
        ("5,,\n3,4,1\n", (), {"column_1": ["5", "3"], "column_2": ["", "4"], "column_3": ["", "1"]}),
        ("red,big\n", ("column_1",), {"column_1": ["red"], "column_2": ["big"]}),
        ("Colour,Size\nred,big\n", ("colour",), {"Colour": ["red"], "Size": ["big"]}),
        ("Inputs,Output\na,y\n1,2\n", ("y",), {"a": ["1"], "y": ["2"]}),
        ("0,1\n5,6\n", ("0", "1"), {"0": ["5"], "1": ["6"]}),
        (",a\n0,5\n", (), {"Unnamed: 0": ["0"], "a": ["5"]}),
        ("x\n1\n\n3\n\n", (), {"x": ["1", "", "3"]}),
        ('x\n"two\nlines"\nz\n', ("x",), {"x": ["two\nlines", "z"]}),
        ("sep=:\na:b\n1:2\n", (), {"a": ["1"], "b": ["2"]}),
        ("a,b\nx,1\n# 2,5\n", (), {"a": ["x", "# 2"], "b": ["1", "5"]}),
        ("a,b\nsum,1\nmax,2\nsum,3\n", (), {"a": ["sum", "max", "sum"], "b": ["1", "2", "3"]}),
        ("colour,size\n" + "red,big\n" * 3, (), {"colour": ["red"] * 3, "size": ["big"] * 3}),
        ("x\n1,5\n2,25\n", (), {"x": ["1,5", "2,25"]}),
        ("x\n1 500\n2 250\n", (), {"x": ["1 500", "2 250"]}),
        ("town name\nNew York\nSan Jose\n", ("town name",), {"town name": ["New York", "San Jose"]}),
    ],
)
def test_the_header_is_found_and_no_row_is_lost(read, content, expected, cells):
    assert read(content, expected).to_dict("list") == cells


@pytest.mark.parametrize(
    "content",
    ["ann,red\nbob,blue\n", "0,1,2\n5,3,9\n", "land,2019,2020\nx,1,2\n", "1,oops,3\n4,5,6\n7,8,9\n"],
)
def test_an_unsure_header_is_left_to_the_flag(read, content):
    with pytest.raises(InputError, match="--header or --no-header"):
        read(content)
    assert len(read(content, header=False)) == len(read(content, header=True)) + 1 == content.count("\n")


@pytest.mark.parametrize("content", ["5,2\n3,4\n", "p,q\n5,2\n3,4\n"])
def test_names_stand_in_for_the_header(read, content):
    assert read(content, names=("a", "b")).to_dict("list") == {"a": ["5", "3"], "b": ["2", "4"]}


@pytest.mark.parametrize(
    ("content", "layout", "message"),
    [
        ("", {}, "empty"),
        ("a,b\n", {}, "no rows"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", {}, "Line 3 has 2 cell"),
        ("a,b\n1,2\n4,5,6\n6,7\n", {}, "Line 3 has 3 cell"),
        ("4,5\n1,7,3\n6,2,8\n", {}, "Line 1 has 2 cell"),
        ("7\n1,7,3\n6,2,8\n", {}, "Line 1 has 1 cell"),
        ('a,b\n1,x\n2,"y\n3,z\n', {}, "Line 3 .* quote"),
        ("a,b\nx,1\ny,2\nTotal,3\n", {}, "Line 4 .* total"),
        ("a,b,c\nx,1,1\ny,2,1\n\nSource: the census,,\n", {}, "Line 5 .* note"),
        ("a,a\n1,2\n", {}, "named 'a'"),
        (b"a,b\n1,\0\n", {}, "NUL"),
        ("a,b\n" + "1,2\n" * 50 + "1,\0\n", {}, "Line 52 holds a NUL"),
        (b"a,b\n1,\x81\x8d\n", {}, "--encoding"),
        (b"PK\x03\x04 broken", {}, "damaged"),
        (b"\x1f\x8b\x08", {}, "damaged"),
        (b"\x28\xb5\x2f\xfd", {}, "Unpack it first"),
        (b"\xd0\xcf\x11\xe0", {}, "xls or password-protected"),
        (b"PAR1\x15 broken", {}, "damaged"),
        (CLEAN, {"names": ("a",)}, "--names gives 1"),
        (CLEAN, {"encoding": "nonsense"}, "--encoding"),
        (CLEAN, {"separator": "ab"}, "--separator"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(read, content, layout, message):
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        read(content, **layout)


@pytest.mark.parametrize(("name", "separator"), [("tab", "\t"), ("\\t", "\t"), ("space", " "), (":", ":")])
def test_a_separator_can_be_named(read, name, separator):
    assert read(f"a{separator}b\n1{separator}2\n", separator=name).to_dict("list") == {"a": ["1"], "b": ["2"]}


def test_a_line_past_the_limit_is_refused(read):
    with pytest.raises(InputError, match="Line 2 is longer than the limit"):
        read("a,b\n1," + "x" * limits.MAX_LINE_LENGTH, separator=",")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: .*No such file"):
        read_table(tmp_path / "absent.csv")


def test_a_sheet_is_read_as_text_with_its_row_numbers(tmp_path):
    rows = [[], [None, "Report"], [], [None, "n", "day", "ok"], [None, 2.0, dt.date(2024, 2, 1), True]]
    frame = read_table(save_book(tmp_path / "t.xlsx", notes=[["About"]], data=rows))
    assert frame.to_dict("index") == {5: {"n": "2", "day": "2024-02-01", "ok": "True"}}


def test_a_merged_cell_holds_for_all_its_rows(tmp_path):
    book = Workbook()
    for row in ([], [None, "site", "n"], [None, "north", 1], [None, None, 2], [None, None, 3]):
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx")["site"].tolist() == ["north", "north", ""]


def test_one_of_several_sheets_is_chosen_by_name_or_by_columns(tmp_path):
    path = save_book(tmp_path / "t.xlsx", one=[["a", "b"], [1, 2]], two=[["c", "d"], [3, 4]])
    assert list(read_table(path, Layout(sheet="Two"))) == list(read_table(path, expected=["d"])) == ["c", "d"]
    with pytest.raises(InputError, match="--sheet"):
        read_table(path)


def test_a_hidden_sheet_is_passed_over(tmp_path):
    path = save_book(tmp_path / "t.xlsx", one=[["a", "b"], [1, 2]], two=[["c", "d"], [3, 4]])
    book = load_workbook(path)
    book["two"].sheet_state = "hidden"
    book.save(path)
    assert list(read_table(path)) == ["a", "b"]


def test_parquet_integers_stay_exact_beside_a_missing_value(tmp_path):
    pd.DataFrame({"id": pd.array([2**53 + 1, None], "Int64")}).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet")["id"].tolist() == [2**53 + 1, None]


def test_parquet_keeps_its_types(tmp_path):
    moments = pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo")
    frame = pd.DataFrame(
        {"x": [0.5, None], "s": ["a", None], "c": pd.Categorical(["u", "v"]), "t": moments}, index=[7, 3]
    ).assign(d=pd.to_timedelta([1, 2], "s"))
    frame.to_parquet(tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(
        read_table(tmp_path / "t.parquet"), frame.set_axis(pd.RangeIndex(1, 3, name="line"))
    )


@pytest.mark.parametrize("write", ["to_csv", "to_excel", "to_parquet"])
@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS", "MAX_TABLE_BYTES"])
def test_every_format_keeps_to_the_limits(tmp_path, monkeypatch, write, limit):
    path = tmp_path / "t.xlsx"
    getattr(pd.DataFrame(1, range(9), list("abcdefg")), write)(path, index=False)
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(InputError, match="the limit is 5"):
        read_table(path)


@pytest.mark.parametrize(("far", "message"), [("XFD1048576", "limit"), ("GZ1000000", "nearly empty")])
def test_a_far_cell_is_refused_before_the_sheet_is_loaded(tmp_path, far, message):
    book = Workbook()
    book.active["A1"] = book.active[far] = 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.xlsx")


def test_small_files_that_unpack_past_the_limit_are_refused(tmp_path, monkeypatch):
    pd.DataFrame({"a": ["x" * 1000] * 1000}).to_parquet(tmp_path / "t.parquet")
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 10**6)
    monkeypatch.setattr(limits, "MAX_TABLE_BYTES", 100_000)
    for name in ("t.parquet", "t.xlsx"):
        with pytest.raises(InputError, match="1,000,000 bytes"):
            read_table(tmp_path / name)
