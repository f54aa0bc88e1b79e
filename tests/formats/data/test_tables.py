import datetime
import re
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pytest

from ppl import PplError
from ppl.formats.data.loading import gather_data, read_data

CLEAN = "city,Body Mass,count,ok\nZürich,3.25,12,true\nNew York,1250.5,1500,false\nKöln,-0.75,0,true\n"
SEMICOLONS = CLEAN.replace(",", ";")
R_TABLE = """"city" "Body Mass" "count" "ok"
"1" "Zürich" 3.25 12 true
"2" "New York" 1250.5 1500 false
"3" "Köln" -0.75 0 true
"""
EXPECTED = {
    "city": ["Zürich", "New York", "Köln"],
    "Body Mass": [3.25, 1250.5, -0.75],
    "count": [12, 1500, 0],
    "ok": [True, False, True],
}
SPELLINGS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1250", "1.250"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1250", "1\xa0250"),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"').replace("1500", '"1,500"'),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "blank lines": CLEAN.replace("true\n", "true\n\n  \n") + ",,,\n",
    "padded quotes": re.sub(r"[^,\n]+", r'  \t"\g<0>"  ', CLEAN),
    "a space before quotes": re.sub(r"[^,\n]+", r' "\g<0>"   ', CLEAN),
    "padded with tabs": CLEAN.replace(",", ",\t"),
    "unnamed last column": CLEAN.replace("ok", "ok,").replace("e\n", "e,x\n"),
    "unnamed middle column": re.sub(r"(?m)^(.*?),", r"\1,7,", CLEAN).replace("7", "", 1),
    "R's table": R_TABLE,
    "R's table with tabs": re.sub(r'(?<=["\de]) (?=["\dtf-])', "\t", R_TABLE),
    "R's table without row names": re.sub(r'(?m)^"\d" ', "", R_TABLE),
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
    "padded": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "row labels": "".join(f"{row or ''},{line}\n" for row, line in enumerate(CLEAN.splitlines())),
    "capitals": CLEAN.replace("true", "TRUE").replace("false", "FALSE"),
    "typographic minus": CLEAN.replace("-", "−"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", warn=pytest.fail, labels=()):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_data(tmp_path / name, warn, labels)

    return read


def as_lists(data):
    return {name: value.tolist() for name, value in data.items()}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_table(read, spelling):
    data = read(SPELLINGS[spelling])
    assert as_lists(data) == EXPECTED
    assert [value.dtype.kind for value in data.values()] == ["O", "f", "i", "b"]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("Survey, 2024\n\n" + SEMICOLONS.replace(".", ","), "line 3"),
        ("Survey,,,\n,,,\n" + CLEAN, "line 3"),
        ("sep=;\n" + SEMICOLONS, "line 2"),
        (CLEAN.replace("true\n", "true\n\n,,,\n  \n"), "from line 4"),
        (CLEAN.replace("false\n", 'false\n"","","",""\n'), "from line 4"),
        (re.sub(r"\n(.)", r"\n\1\t\1", CLEAN.replace(",", "\t")), "row names"),
        (CLEAN.encode("cp1252"), "Windows-1252"),
    ],
)
def test_a_guess_is_announced(read, content, warning):
    warnings = []
    assert as_lists(read(content, warn=warnings.append)) == EXPECTED
    assert len(warnings) == 1 and warning in warnings[0]


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("y\n1,5\n2,25\n", [1.5, 2.25]),
        ("x;y\n1;1,500\n2;2,250\n", [1.5, 2.25]),
        ("x;y\n1;1.500\n2;2.250\n", [1.5, 2.25]),
        ("x;y\n" + "1;1\n" * 600 + "2;2,250\n", [1] * 600 + [2.25]),
        ("y\n9007199254740993\n1\n", [9007199254740993, 1]),
        ("y\n1_2\n3_4\n", ["1_2", "3_4"]),
        ("x,y\n1,Москва\n2,東京\n3,NA\n", ["Москва", "東京", None]),
        ("x,y\n1,TRUE\n2,\n", [True, None]),
        ('x,y\n1,"a, ""b""\nc"\n2,#d\n', ['a, "b"\nc', "#d"]),
    ],
    ids=range(9),
)
def test_cells(read, content, values):
    assert read(content)["y"].tolist() == values


def test_missing_numbers_keep_their_places(read):
    y = read("x,y\n1,NA\n2,\n3,2.5\n4,NaN\n5,null\n6,#N/A\n")["y"]
    np.testing.assert_array_equal(y, [np.nan, np.nan, 2.5, np.nan, np.nan, np.nan])


def test_a_blank_line_in_a_single_column_is_reported(read):
    warnings = []
    assert read("y\n1\n\n2\n\n", warn=warnings.append)["y"].tolist() == [1, 2]
    assert "1 empty line" in warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,1.5\n2,oops\n3,2\n", "row 2 of column `y`"),
        ("x,y\n1,12%\n2,15%\n", "'12%', which is not a number"),
        ('x,y\n1,"1,500"\n2,7\n', "could mean 1500 or 1.5"),
        ("x;y\n1,5;1.500\n2;7\n", "could mean 1.5 or 1500"),
        ("x,y,y\n1,2,3\n", "more than one column"),
    ],
)
def test_a_bad_column_spoils_only_itself(read, content, message):
    data = read(content)
    assert message in data["y"].message
    assert isinstance(data["x"], np.ndarray)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("x,y\n1,2\n3,4\n5,6,7\n", "line 4 .* more cells"),
        ("x,y,z\n1,2,3\n\n4,5\n6,7,8\n", "line 4 .* fewer cells"),
        ('x,y\n"a,1\nb,2\n', "line 2 .* quote"),
        ("x,y\na,1\nb,2\nTotal,3\n", "total"),
    ],
)
def test_a_broken_table_is_refused_with_its_cause(read, content, message):
    with pytest.raises(PplError, match=message):
        read(content)


def test_a_name_is_never_a_pattern(read):
    read("y\n1\n", "a1.csv")
    assert as_lists(read("y\n2\n", "a[1].csv")) == {"y": [2]}


def test_missing_files_and_folders(tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(PplError, match="cannot read"):
            read_data(path, pytest.fail)


def test_parquet(tmp_path, read):
    rows = "(1, 2.5, 'a', date '2024-01-31', [1, 2]), (null, 0.25, null, date '2024-02-01', [3, 4])"
    duckdb.sql(f"from (values {rows}) t(n, x, label, day, pair)").to_parquet(str(tmp_path / "t.parquet"))
    data = read_data(tmp_path / "t.parquet", pytest.fail)
    np.testing.assert_array_equal(data["n"], [1, np.nan])
    np.testing.assert_array_equal(data["pair"], [[1, 2], [3, 4]])
    assert data["x"].tolist() == [2.5, 0.25]
    assert data["label"].tolist() == ["a", None]
    assert data["day"].tolist() == ["2024-01-31", "2024-02-01"]
    with pytest.raises(PplError, match=r"cannot read .*bad\.parquet"):
        read("not parquet at all", "bad.parquet")


def test_json(read):
    data = read('\ufeff{"n": 3, "y": [1, null, "NA"], "rates": {"a": 0.5}, "states": ["0", "1"]}', "d.JSON")
    np.testing.assert_array_equal(data["y"], [1, np.nan, np.nan])
    assert (data["n"], data["rates"], data["states"].tolist()) == (3, {"a": 0.5}, ["0", "1"])
    assert as_lists(read('[{"y": 1}, {"y": 2}]', "records.json")) == {"y": [1, 2]}
    with pytest.raises(PplError) as caught:
        read('{"y":\n [1, 2,, 3]}', "bad.json")
    assert (caught.value.line, caught.value.column) == (2, 8)


def test_a_setting_overrides_a_file_but_files_clash(tmp_path):
    files = [tmp_path / "a.json", tmp_path / "b.json"]
    for file in files:
        file.write_text('{"x": 1, "y": 2}')
    data = gather_data(map(str, files), ["y=5"], pytest.fail)
    assert data["y"] == 5
    assert "in both" in data["x"].message


@pytest.mark.parametrize(
    ("content", "table"),
    [
        ("  x    y\n  1  2.5\n 10    3\n", {"x": [1, 10], "y": [2.5, 3]}),
        ('"y"\n"1" 0.5\n"2" 1\n', {"y": [0.5, 1]}),
        ('"a" "b"\n"1" "x, \\"y\\"" 1,5\n"2" "z" 2\n', {"a": ['x, "y"', "z"], "b": [1.5, 2]}),
        ("place\nRoom 1\nRoom 2\n", {"place": ["Room 1", "Room 2"]}),
        ("home city\nNew York\nSan Jose\n", {"home city": ["New York", "San Jose"]}),
        ("Body Mass\n1 250\n2 300\n", {"Body Mass": [1250, 2300]}),
    ],
    ids=range(6),
)
def test_spaces_separate_cells_only_where_they_must(read, content, table):
    assert as_lists(read(content, "data.txt")) == table


def test_labels_that_end_in_numbers_are_read_whole_as_well_as_apart(read):
    assert as_lists(read("room name\nRoom 1\nHall 2\n", "data.txt")) == {
        "room name": ["Room 1", "Hall 2"],
        "room": ["Room", "Hall"],
        "name": [1, 2],
    }
    ragged = read("room name\nRoom 1\nRoom 2\nGreat Hall 3\n", "data.txt")
    assert ragged["room name"].tolist() == ["Room 1", "Room 2", "Great Hall 3"]
    assert "line 4" in ragged["room"].message


def test_a_title_above_a_header_of_years_is_no_header(read):
    assert list(read("Sales,,\nshop,2019,2020\na,1,2\nb,3,4\n", warn=lambda _: None)) == [
        "shop",
        "2019",
        "2020",
    ]


def test_an_unquoted_decimal_comma_does_not_make_row_names(read):
    with pytest.raises(PplError, match=r"line 2 .* more cells"):
        read("x,y\n1,2,5\n2,3,5\n", warn=lambda _: None)


def test_labels(read, tmp_path):
    data = read("Zip Code,n,ok\n007,1,TRUE\n3+,2,FALSE\nNA,3,TRUE\n", labels=["zipcode", "ok"])
    assert as_lists(data) == {
        "Zip Code": ["007", "3+", None],
        "n": [1, 2, 3],
        "ok": ["TRUE", "FALSE", "TRUE"],
    }
    data = read('{"x": [1, 2.0, "3+", null], "X": [1]}', "d.json", labels=["x"])
    assert as_lists(data) == {"x": ["1", "2", "3+", None], "X": [1]}
    assert as_lists(gather_data([], ["y=01,2"], pytest.fail, ["y"])) == {"y": ["01", "2"]}
    with pytest.raises(PplError, match="did you mean `Zip Code`"):
        gather_data([str(tmp_path / "data.csv")], [], pytest.fail, ["zipcod"])


@pytest.fixture
def through_parquet(tmp_path):
    def read(columns, labels=()):
        pl.DataFrame(columns).write_parquet(tmp_path / "t.parquet")
        return read_data(tmp_path / "t.parquet", pytest.fail, labels)

    return read


def test_parquet_names_labels_and_long_numbers(through_parquet):
    columns = {"s": [{"x": 0}], "x": [1], "X": [2], "u\u0308": ["o\u0308"], "id": [Decimal(2**70 + 1)]}
    data = through_parquet(columns, labels=["X"])
    assert data.pop("s") == [{"x": 0}]
    assert as_lists(data) == {"x": [1], "X": ["2"], "ü": ["ö"], "id": [2**70 + 1]}


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_parquet_durations_are_seconds(through_parquet, unit):
    wait = pl.Series([datetime.timedelta(seconds=90.5), None], dtype=pl.Duration(unit))
    waits = pl.Series([[wait[0]], []], dtype=pl.List(wait.dtype))
    data = through_parquet(
        {"n": [1, 2], "wait": wait, "waits": waits, "inside": wait.to_frame("a").to_struct()}
    )
    np.testing.assert_array_equal(data["wait"], [90.5, np.nan])
    assert data["n"].tolist() == [1, 2] and data["waits"][0].tolist() == [90.5]
    assert "durations inside" in data["inside"].message


def test_parquet_durations_among_other_arrow_types(through_parquet, tmp_path):
    wait = datetime.timedelta(seconds=3)
    others = {"c": pl.Series(["a"], dtype=pl.Categorical), "s": ["x"], "none": [None]}
    fixed = pl.Series([[wait]], dtype=pl.Array(pl.Duration("ms"), 1))
    assert through_parquet(others | {"fixed": fixed})["fixed"][0].tolist() == [3]
    # Arrow has no 128-bit integers, though Polars writes them.
    pl.DataFrame({"wide": pl.Series([1], dtype=pl.Int128), "n": [2]}).write_parquet(tmp_path / "w.parquet")
    warnings = []
    assert read_data(tmp_path / "w.parquet", warnings.append)["n"].tolist() == [2]
    assert "durations" in warnings[0]


def test_parquet_times_do_not_depend_on_the_machine(through_parquet, monkeypatch):
    def connect_in_tokyo(connect=duckdb.connect, **options):
        return connect(**options).execute("set TimeZone = 'Asia/Tokyo'")

    monkeypatch.setattr(duckdb, "connect", connect_in_tokyo)
    midnight, late = datetime.datetime(2024, 1, 31), datetime.datetime(2024, 1, 31, 23, 30)
    zoned = pl.Series([late, None]).dt.replace_time_zone("Europe/Oslo")
    data = through_parquet(
        {"day": [midnight, None], "at": [midnight, late], "zoned": zoned, "in": [[late], []]}
    )
    assert data.pop("in")[0].tolist() == ["2024-01-31 23:30:00"]
    assert as_lists(data) == {
        "day": ["2024-01-31", None],
        "at": ["2024-01-31 00:00:00", "2024-01-31 23:30:00"],
        "zoned": ["2024-01-31 22:30:00+00", None],
    }


@pytest.mark.parametrize(
    ("name", "kind"), [("d.xlsx", "spreadsheet"), ("d.csv.gz", "compressed"), ("d.dta", "Stata")]
)
def test_a_format_that_is_not_read_is_named(read, name, kind):
    with pytest.raises(PplError, match=kind):
        read("y\n1\n", name)
