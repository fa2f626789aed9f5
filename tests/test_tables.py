import numpy as np
import pytest
import xlsxwriter

from karush.problems.errors import InputError
from karush.tables import read_table


@pytest.fixture
def table(tmp_path):
    def write_and_read(content, name="data.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name)

    return write_and_read


SAME_TABLE = {
    "commas": "a,b,y\n1.5,2,3\n-4,5.125,6",
    "decimal commas": "a;b;y\n1,5;2;3\n-4;5,125;6\n",
    "quoted decimal commas": 'a,b,y\n"1,5",2,3\n-4,"5,125",6\n',
    "tabs": "a\tb\ty\n1.5\t2\t3\n-4\t5.125\t6\n",
    "pipes": "| a | b | y |\n| 1.5 | 2 | 3 |\n| −4 | 5.125 | 6 |\n",
    "aligned": "My data\n\n   a      b  y\n 1.5      2  3\n  -4  5.125  6\n",
    "windows": "\ufeffsep=;\r\na;b;y\r\n1,5;2;3\r\n-4;5,125;6\r\n",
    "titles": "Trial 7,,\n# one, two, three\n,,\na,b,y\n1.5,2,3\n\n,,\n-4,5.125,6\n\n",
    "trailing separators": "a,b,y,\n1.5,2,3,\n-4,5.125,6,,\n",
    "quotes and spaces": '"a" , "b",y\n "1.5" , 2 ,3\n\n-4,5.125,"6"\n',
    "pandas": ",a,b,y\n0,1.5,2,3\n1,-4,5.125,6\n",
    "pandas twice": ",Unnamed: 0,a,b,y\n0,7,1.5,2,3\n1,3,-4,5.125,6\n",
    "write.csv": '"","a","b","y"\n"Fiat",1.5,2,3\n"Audi",-4,5.125,6\n',
    "write.table": '"a" "b" "y"\n"1" 1.5 2 3\n\n"2" -4 5.125 6\n',
    "savetxt": "# a b y\n1.5e0 2 3\n-4 5.125 6\n",
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_saved_forms_give_the_same_table(table, form):
    read = table(SAME_TABLE[form])
    assert read.names == ("a", "b", "y")
    assert read.numbers(["y", "A", "b"]).tolist() == [[3, 1.5, 2], [6, -4, 5.125]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        (bytes(range(256)), "not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
        ("1,2\n3,4\n", "no header row: row 1"),
        ("NA,2,cat\n3,4,dog\n", "no header row: row 1"),
        ("a,b\n1,2\n3\n4,5\n", "row 3 has 1 cell"),
        ("a,b\n1,2\n3,4,5\n", "row 3 has 3 cell"),
        ("a,b,c\n1,2\n3,4\n", "row 2 has 2 cell"),
        ("a,b\n7,2,3\n9,5,6\n", "row 2 holds data; put a row of 3 column names"),
        ("a,a\n1,2\n", "2 columns are named 'a'"),
        (",a\n0.5,2\n0.7,3\n", "column 1 has no name"),
        ("Title\n\na,b\n1,2\n\n3,\n4,5\n", "row 6, column 'b': the cell is empty"),
        ("a,b\n1,2\nNaN,3\n", "row 3, column 'a': 'NaN' is a missing"),
        ("a,b\n1,2\n1e999,3\n", "row 3, column 'a': '1e999' is not a finite"),
        ('a,b\n1,"2\n"\nx,3\n', "row 4, column 'a': 'x' is not"),
        ('a,b\n"1,234",2.5\n', "row 2, column 'a': '1,234' is ambiguous; write 1234"),
        ("a;b\n1.234;2,5\n", "'1.234' is ambiguous"),
        ("a;b\n1.234;2\n", "'1.234' is ambiguous"),
        ("a\tb\n1,234\t2\n", "'1,234' is ambiguous"),
        ("a;b\n1.234,5;2\n", "thousands separators"),
    ],
)
def test_bad_files_name_the_cause(table, content, message):
    with pytest.raises(InputError, match=rf"data\.csv: .*{message}"):
        (read := table(content)).numbers(read.names)


def test_unreadable_paths(table, tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv", tmp_path / "absent.xlsx"):
        with pytest.raises(InputError, match="cannot be read"):
            read_table(path)
    with pytest.raises(InputError, match="not a readable workbook"):
        table("junk", "data.xlsx")


def test_unused_columns_may_hold_anything(table):
    read = table(b'a,note,note,b\n1,caf\xe9,5" pipe,2\n3,"x, ""y""\nz",,4\n')
    assert read.numbers(["a", "b"]).tolist() == [[1, 2], [3, 4]]


def test_numbers_are_correctly_rounded(table):
    rng = np.random.default_rng(0)
    cells = [f"{value:.25e}" for value in rng.normal(size=500) * 10.0 ** rng.integers(-320, 300, 500)]
    cells += ["9007199254740993", "2.2250738585072011e-308", "+.5"]
    assert table("\n".join(["a", *cells])).numbers(["a"])[:, 0].tolist() == [float(cell) for cell in cells]


def test_header_that_starts_like_a_compressed_file(table):
    assert table("x^2,y\n1,2\n").names == ("x^2", "y")


def test_resolve(table):
    read = table("Weight,ab,AB\n1,2,3\n")
    assert [read.resolve(name) for name in ("WEIGHT", "ab", "AB")] == ["Weight", "ab", "AB"]
    with pytest.raises(InputError, match="could be 'ab' or 'AB'"):
        read.resolve("Ab")
    with pytest.raises(InputError, match=r"did you mean 'Weight'.*Weight, ab, AB"):
        read.resolve("wieght")


def test_labels(table):
    read = table("sign,kind,gap\n+1,cat,x\n-1,2,NA\n")
    assert read.labels("sign").tolist() == [1.0, -1.0]
    assert read.labels("kind").tolist() == ["cat", "2"]
    with pytest.raises(InputError, match="row 3, column 'gap'"):
        read.labels("gap")


def test_workbook_keeps_every_digit_and_its_row_numbers(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "data.xlsx") as book:
        sheet = book.add_worksheet()
        for index, row in enumerate([[], ["Title"], ["a", "b"], [0.1234567890123456, 1.234], [1e-30, "x"]]):
            sheet.write_row(index, 1, row)
    read = read_table(tmp_path / "data.xlsx")
    assert read.numbers(["a"]).tolist() == [[0.1234567890123456], [1e-30]]
    with pytest.raises(InputError, match="row 5, column 'b'"):
        read.numbers(["b"])
