import datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import ppl
from ppl import PplError
from ppl.formats.data.loading import parse_setting
from ppl.formats.data.objects import convert_data


def plain(value):
    if isinstance(value, np.ndarray | list):
        return [plain(item) for item in (value.tolist() if isinstance(value, np.ndarray) else value)]
    return None if value != value else value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        (".5", 0.5),
        ("-inf", -np.inf),
        ("True", True),
        ("rain", "rain"),
        ('"3"', "3"),
        ("New York", "New York"),
        ("1,0,1", [1, 0, 1]),
        ("1, .5,NA,,2", [1, 0.5, None, None, 2]),
        ("7,", [7]),
        ('a,"b, c"', ["a", "b, c"]),
        ('"1","2"', ["1", "2"]),
        ("[[1, 2], [3, 4]]", [[1, 2], [3, 4]]),
        ('{"a": 0.5}', {"a": 0.5}),
        ("NA", None),
        (str(2**70), 2**70),
    ],
)
def test_settings(text, value):
    name, parsed = parse_setting(f"y={text}")
    assert (name, plain(parsed), type(plain(parsed))) == ("y", value, type(value))


@pytest.mark.parametrize(
    ("setting", "message"), [("y=", "NAME=VALUE"), ("y=[1,", "JSON"), ("y=1 0 1", "spaces")]
)
def test_bad_settings(setting, message):
    with pytest.raises(PplError, match=message):
        parse_setting(setting)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, dict])
def test_frames(frame):
    table = {"n": [1, 2], "x": [0.5, None], "ok": [True, None], "city": ["Köln", None]}
    data = convert_data(frame(table | {"day": [datetime.date(2024, 1, 31), None]}))
    assert {name: plain(value) for name, value in data.items()} == table | {"day": ["2024-01-31", None]}
    assert data["n"].dtype == np.int64


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (pd.Series([1, None], dtype="Int64"), [1, None]),
        (pd.Series([True, None], dtype="boolean"), [True, None]),
        (pd.Series(["1", "2", "3+"], dtype="category"), ["1", "2", "3+"]),
        (pd.DataFrame({"a": [1, 2], "b": [3, 4]}), [[1, 3], [2, 4]]),
        (pl.Series([1, None]), [1, None]),
        (pl.Series(["a", "b"], dtype=pl.Categorical), ["a", "b"]),
        (np.ma.masked_array([1, 2], [False, True]), [1, None]),
        (np.array([2**63], dtype=np.uint64), [2**63]),
        (np.array(["a", "b"]), ["a", "b"]),
        (np.float32(0.5), 0.5),
        (float("nan"), None),
        ([Decimal("0.5"), 2**70], [0.5, 2**70]),
        ([[1, 2], [3]], [[1, 2], [3]]),
        (range(3), [0, 1, 2]),
        (pd.Series(pd.to_datetime(["2024-01-31", None])), ["2024-01-31", None]),
        (np.array(["2024-01-31", "NaT"], "datetime64[ns]"), ["2024-01-31", None]),
        (
            pl.Series([datetime.datetime(2024, 1, 31, h) for h in (0, 1)]),
            ["2024-01-31 00:00:00", "2024-01-31 01:00:00"],
        ),
        (pd.Series(pd.to_timedelta(["90s", None])), [90, None]),
        (pl.Series([datetime.timedelta(minutes=1), None]), [60, None]),
        (np.array([1500], "timedelta64[ms]"), [1.5]),
        (datetime.timedelta(hours=1), 3600),
    ],
)
def test_values(value, expected):
    assert plain(convert_data({"y": value})["y"]) == expected


def test_a_named_series_and_a_named_index():
    assert plain(convert_data(pl.Series("y", [1, 0]))["y"]) == [1, 0]
    assert plain(convert_data(pd.DataFrame({"city": ["a"], "y": [1]}).set_index("city"))["city"]) == ["a"]


def test_arrays_are_copied():
    y = np.zeros(2)
    data = convert_data({"y": y})
    y[0] = 1
    assert data["y"].tolist() == [0, 0]


def test_unusable_values_become_errors_to_raise_when_read():
    data = convert_data(
        {"a": [1, 2, "x"], "b": pd.Series(["1.5", "x", "2"]), "c": {1, 2}, "d": np.array([1j])}
    )
    assert "row 3" in data["a"].message and "row 2" in data["b"].message
    assert "set" in data["c"].message and "complex" in data["d"].message
    assert "row 3" in parse_setting("y=1,0,l")[1].message


def test_data_needs_names():
    with pytest.raises(PplError, match="name"):
        convert_data([1, 0, 1])


@pytest.mark.parametrize("holder", [list, tuple, np.array, pd.Series, pl.Series, dict.fromkeys])
@pytest.mark.parametrize("written", ["ö", "o\u0308", "o\\u0308"])
def test_accents_are_composed_in_data_and_programs(holder, written):
    program = f'query sum([label == "{written}" for label in `u\u0308`])'
    assert ppl.infer(program, {"u\u0308": holder(["o\u0308", "o"])}).results[0].value == 1
    assert parse_setting('u\u0308="o\\u0308"') == ("ü", "ö")


def test_arrow_tables():
    pa = pytest.importorskip("pyarrow")
    columns = {
        "n": [1, None],
        "ok": [True, None],
        "city": ["a", None],
        "day": [datetime.datetime(2024, 1, 31), None],
    }
    table = pa.table(columns | {"kind": pa.array(["1", "3+"]).dictionary_encode()})
    for data in (
        table,
        table.to_batches()[0],
        table.to_reader(),
        pytest.importorskip("pyarrow.dataset").dataset(table),
    ):
        read = {name: plain(value) for name, value in convert_data(data).items()}
        assert read == columns | {"day": ["2024-01-31", None], "kind": ["1", "3+"]}


def test_a_duckdb_query():
    assert plain(convert_data(duckdb.sql("select unnest([1, null]) as y"))["y"]) == [1, None]


def test_a_setting_of_one_empty_cell_is_missing():
    assert parse_setting('y="') == ("y", None)


def test_a_path_that_the_system_refuses_is_an_error():
    with pytest.raises(PplError, match=r"cannot read .*null byte"):
        ppl.infer("query 1", "a\0b.csv")
