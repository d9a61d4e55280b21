import gzip
from contextlib import suppress

import numpy as np
import openpyxl
import pytest

import tiepoint as tp
from tiepoint.formats.tables import reading
from tiepoint.formats.tables.reading import read_table

EXPECTED = [[1.5, -2], [1234.25, 0.04], [5, 6]]


def numbers_in(tmp_path, content, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(path, **options)
    return table, table.values(list(table.columns))


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n1.5,-2\n1234.25,4e-2\n5,6\n",
        "\ufeffx, y\r\n1.5, -2\r\n\r\n1234.25, .04\r\n,\r\n5, 6",
        "x\ty\r1.5\t-2\r1234.25\t0.04\r5\t6\r",
        "x\t\ty\n1.5\t\t-2\n1234.25\t0.04\n5\t\t6\n",
        "# x y\n  1.5   -2\n1234.25 0.04\n# note\n5 6\n",
        "x;y\n1,5;−2\n1.234,25;0,04\n5;6\n",
        "x y\n1,5 -2\n1234,25 0,04\n5 6\n",
        'x,y\n"1,5",-2\n"1 234,25","0,04"\n5,6\n',
        'x,y,\n1.5,-2,\n"1,234.25",0.04,\n5,6,\n',
        "Run 7 of 12\nExported,2024\n\nx,y\nmm,kg\n1.5,-2\n1234.25,0.04\n5,6\nSource: the lab\n",
        'name,x,y\nNew York,1.5,-2\n"a, b",1234.25,0.04\nname,x,y\n7,5,6\nTotal,1240.75,4.04\n',
        "sep=;\nx;y\n1.5;-2\n1234.25;0.04\n5;6\n",
        "x\ty\n1.5\t-2\n1234.25\t0.04\n5\t6\n".encode("utf-16"),
        "Größe\nx|y\n1.5|-2\n1234.25|0.04\n5|6\n".encode("cp1252"),
    ],
)
def test_forms_that_users_save(tmp_path, content):
    table, values = numbers_in(tmp_path, content)
    np.testing.assert_array_equal(values, EXPECTED)
    np.testing.assert_array_equal(table.values([table.find("X"), table.find("y")]), EXPECTED)


def test_missing_cells_keep_their_rows_and_lines(tmp_path):
    table, values = numbers_in(tmp_path, ",7\n1,2\n\n#DIV/0!,4\n5,NA\n6\n8,9\n")
    np.testing.assert_array_equal(values, [[np.nan, 7], [1, 2], [np.nan, 4], [5, np.nan], [6, np.nan], [8, 9]])
    assert table.lines.tolist() == [1, 2, 4, 5, 6, 7]
    assert table.names == ["", ""]


@pytest.mark.parametrize("last", ["7,8", "7,", "\n7,8", '"7,5",8'])
def test_long_files_read_like_short_ones(tmp_path, last):
    table, values = numbers_in(tmp_path, "title\nx,y\n" + "1.5,2\n" * 500 + last + "\n\n")
    assert values.shape == (501, 2)
    assert values[-1, 0] == (7.5 if '"' in last else 7)
    assert table.lines[[0, -1]].tolist() == [3, 503 + last.count("\n")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x\ty\n1,234\t2\n5,678\t4\n", "'1,234' on line 2 may be 1234 or 1.234"),
        ("x,y\n1,2\n3 kg,4\n5,6\n7,8\n", "'3 kg' on line 3 is not a number"),
        ("x,y\n1,2\n3,4\n5,5,6\n", "line 4: 3 cells"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "2 column names for 4 columns"),
        ("x,y\n1,2\n3,4\n5,6\n7..1,8\n", "line 5"),
        ("x,y\n", "two columns"),
        ("", "is empty"),
        (b"\xd0\xcf\x11\xe0\0\0\0", "not a text table"),
        (b"PK\x03\x04 cut off", "xlsx"),
    ],
)
def test_doubt_is_named(tmp_path, content, message):
    with pytest.raises(tp.InputError, match=message):
        numbers_in(tmp_path, content)


def test_the_decimal_mark_can_be_given(tmp_path):
    assert numbers_in(tmp_path, "1,234\t2\n", decimal=",")[1][0, 0] == 1.234
    assert numbers_in(tmp_path, "1,234\t2\n", decimal=".")[1][0, 0] == 1234


def test_workbooks_and_packed_files(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Cover"])
    for row in ["Results"], [], [None, "x", "y"], *([None, *row] for row in EXPECTED):
        (book["data"] if "data" in book else book.create_sheet("data")).append(row)
    book.save(tmp_path / "one.xlsx")
    table = read_table(tmp_path / "one.xlsx")
    np.testing.assert_array_equal(table.values([table.find("x"), table.find("y")]), EXPECTED)
    book.copy_worksheet(book["data"])
    book.save(tmp_path / "two.xlsx")
    with pytest.raises(tp.InputError, match="--sheet"):
        read_table(tmp_path / "two.xlsx")
    assert read_table(tmp_path / "two.xlsx", sheet="Data").lines.tolist() == [4, 5, 6]
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"1,2\n3,4\n"))
    assert read_table(tmp_path / "t.csv.gz").values([1, 0]).tolist() == [[2, 1], [4, 3]]


@pytest.mark.parametrize("label_at", [None, 0, 2])
@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ","), ("\t", ","), (" ", "."), (" ", ",")])
def test_a_long_file_is_read_as_cell_by_cell_whatever_comes_late(rng, tmp_path, monkeypatch, label_at, separator, mark):
    def line(x, y, label="p"):
        cells = [x, y] if label_at is None else [label, x, y] if label_at == 0 else [x, y, label]
        return separator.join(cells).replace(".", mark)

    def outcome():
        try:
            table = read_table(path)
        except tp.InputError as error:
            return str(error)
        return table.names, table.columns, table.faults, table.lines

    body, path = (
        [line("x", "y", "id"), *(line(f"{x:.2f}", f"{y:.4f}") for x, y in rng.normal(0, 9, (250, 2)))],
        tmp_path / "t",
    )
    oddities = "", line("", ""), line("1", ""), line("1", "NA"), line("1", "2", "# old"), "# " + line("1", "2"), body[0]
    oddities += line("1", "2", "Total"), line("1", "2") + separator + "3", line('"1"', "2", f'"a{separator}b"'), "End"
    oddities += line("nan", "nan"), line("1", "7_0"), line("1", "2", "#7"), line("1", "2").replace("1", "1.234")
    for late in [[], *([each] for each in oddities), *([each, line("1", "2")] for each in oddities)]:
        path.write_text("\n".join(body + late) + "\n")
        quick = outcome()
        with monkeypatch.context() as patch:
            patch.setattr(reading, "_tidy_table", lambda *_: float("not tidy"))
            np.testing.assert_equal(quick, outcome(), err_msg=str(late))


def test_damaged_tables_are_read_or_refused(rng, tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "table"
    for row in ["x", "y"], *EXPECTED:
        book.active.append(row)
    book.save(path)
    texts = [b"x,y\n1.5,-2\n3,4e-2\n", b'# run\nid;x;y\n"a";1,5;2\nb;1.234,5;NA\nTotal;2;3\n', b"1 2\t3\n4 5\t6\n"]
    samples = [*texts, *texts, *(text + text.splitlines(True)[-2] * 210 for text in texts), path.read_bytes()]
    pieces = [bytes([each]) for each in b'\n\r,;\t|" #.-e1\0\xff']
    pieces += [b"", b"1e999", b"Total", "²٣".encode(), b"\xff\xfe"]
    for trial in range(1000):
        content = bytearray(samples[trial % len(samples)])
        for _ in range(rng.integers(1, 7)):
            at = int(rng.random() ** 3 * len(content)) * rng.choice([1, 1, -1])
            content[at : at + rng.integers(4)] = pieces[rng.integers(len(pieces))]
        path.write_bytes(content)
        with suppress(tp.InputError):
            table = read_table(path, decimal=(None, None, ",")[trial % 3])
            assert all(len(column) == len(table.lines) for column in table.columns.values())
            assert table.values(list(table.columns)).dtype == float


def test_a_workbook_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    openpyxl.Workbook().save(tmp_path / "book.xlsx")
    monkeypatch.setattr(reading, "unpacked_limit", lambda packed_bytes: packed_bytes)
    with pytest.raises(tp.InputError, match="unpacks to over"):
        read_table(tmp_path / "book.xlsx")
