import csv
import json
import math
import re
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from scipy import stats

from ppl import PplError, Result
from ppl.record import Details
from ppl.render.density import density, kernel_smooth
from ppl.render.draws import to_pandas, write_csv
from ppl.render.json_output import to_json
from ppl.render.spelling import number
from ppl.render.text import Style, to_chart, to_text


def continuous(name, frozen, **fields):
    return Result(
        name,
        "conjugate",
        mean=float(frozen.mean()),
        sd=float(frozen.std()),
        median=float(frozen.median()),
        interval=[float(end) for end in frozen.interval(0.95)],
        _details=Details(histogram=lambda edges: np.diff(frozen.cdf(edges))),
        **fields,
    )


COIN = continuous("x", stats.beta(4, 3), closed_form="Beta(4, 3)")
WEATHER = Result("weather", "enumeration", table=[["rain", 0.25], ["晴れ", 0.75]])


@pytest.mark.parametrize(
    ("value", "options", "text"),
    [
        (0.65625, {}, "0.65625"),
        (1 / 3, {}, "0.333333"),
        (12345678.9, {}, "12345679"),
        (1 - 2e-9, {}, "0.999999998"),
        (1.23456e-30, {}, "1.23456e-30"),
        (25.79412, {"error": 0.093}, "25.79"),
        (25.79412, {"error": 1.2}, "25.8"),
        (123456.7, {"error": 240}, "123460"),
        (-0.00001, {"error": 0.02}, "0.000"),
        (1.23456e-12, {"error": 2e-14}, "1.235e-12"),
        (1000000.1234, {"digits": 4, "scale": 0.05}, "1000000.123"),
        (2**70, {}, str(2**70)),
        (math.inf, {"error": math.nan}, "inf"),
    ],
)
def test_digits(value, options, text):
    assert number(value, **options) == text


def test_every_answer_says_how_far_it_can_be_trusted():
    results = [
        Result("P(a)", "enumeration", value=2 / 3, fraction="2/3"),
        Result("E(beta)", "importance", value=[25.79412, 0.562994], mcse=[0.093, 0.00096]),
        Result("P(rare)", "importance", reliable=False, value=0.0012, mcse=0.0011),
        Result("E(n)", "enumeration", reliable=False, value=7.5),
    ]
    assert to_text(results).splitlines() == [
        "P(a)  2/3 = 0.666667  exact",
        "",
        "E(beta)[0]  25.79   ± 0.09",
        "E(beta)[1]  0.5630  ± 0.0010",
        "",
        "P(rare)  0.0012  ± 0.0011 UNRELIABLE",
        "E(n)     7.5     approximate UNRELIABLE",
    ]


def test_distributions():
    assert to_text([COIN, WEATHER]).splitlines() == [
        "     mean     sd  median      95% interval",
        "x  0.5714  0.175  0.5786  [0.2228, 0.8819]  exact  Beta(4, 3)",
        "",
        "weather   probability",
        '  "rain"  0.25         exact',
        '  "晴れ"  0.75         exact',
    ]


def test_long_results_are_abridged():
    array = to_text([Result("v", "conjugate", value=[i / 7 for i in range(5000)])])
    assert len(array.splitlines()) < 25 and "5,000 in all" in array and "v[4999]" in array
    table = to_text([Result("n", "enumeration", table=[[f"v{i}", (i + 1) / 5050] for i in range(100)])])
    assert re.search(rf"80 others +{3240 / 5050:.6f}", table) and '"v99"' in table


@pytest.mark.parametrize("frozen", [stats.poisson(3), stats.binom(1000, 0.3), stats.geom(0.05)])
def test_a_long_table_of_numbers_is_shown_as_ranges(frozen):
    table = [[k, float(frozen.pmf(k))] for k in range(1001) if frozen.pmf(k) > 0]
    rows = [
        line.strip().split("  ", 1)
        for line in to_text([Result("k", "enumeration", table=table)]).split("\n")[1:]
    ]
    assert len(rows) <= 24
    shown = [float(rest.split()[0]) for _, rest in rows]
    assert sum(shown) == pytest.approx(1, abs=1e-5)
    for (label, _), probability in zip(rows, shown):
        ends = [int(end) for end in re.findall(r"\d+", label)]
        low, high = (0 if "less" in label else ends[0]), (1000 if "more" in label else ends[-1])
        assert probability == pytest.approx(frozen.sf(low - 1) - frozen.sf(high), rel=1e-5)


def test_a_closed_form_is_shortened_but_keeps_its_place_and_labels():
    form = 'f(1000000.12345678, 0.0123456789012, "1.23456789")'
    text = to_text([continuous("x", stats.norm(1e6, 0.0123), closed_form=form)])
    assert 'f(1000000.123, 0.0123457, "1.23456789")' in text


def test_smoothing_keeps_the_mass_and_the_shape():
    heights, edges = np.histogram(np.random.default_rng(0).normal(size=4000), 200, (-3.3, 3.3), density=True)
    smooth = kernel_smooth(heights, 4000)
    assert smooth.sum() == pytest.approx(heights.sum())
    # The estimate's standard error at the peak is 0.013.
    np.testing.assert_allclose(smooth, stats.norm.pdf((edges[1:] + edges[:-1]) / 2), atol=0.05)


@pytest.mark.parametrize("width", [60, 80, 120])
def test_pictures_fit_the_terminal(width):
    text = to_text([COIN, WEATHER], Style(width))
    assert "▁▂" in text and "█" * 9 in text and "\x1b" not in text
    assert max(map(len, text.splitlines())) <= width
    assert max(map(len, to_chart(COIN, Style(width)).splitlines()[2:])) <= width


def test_a_density_stops_at_the_end_of_its_support():
    edges, heights = density(continuous("t", stats.expon()), 50)
    assert abs(edges[0]) < 0.01
    np.testing.assert_allclose(heights[1:], stats.expon.pdf((edges[1:] + edges[:-1]) / 2)[1:], rtol=1e-3)


def test_json_spells_keys_and_non_finite_numbers():
    value = {(1, "a"): math.inf, 2: -math.inf, True: math.nan, "b": (1, 2)}
    results = [Result("m", "conjugate", value=value), Result("n", "conjugate", value={1: 0, "1": 0})]
    first, second = json.loads(to_json(results, []))["results"]
    assert first == {
        "query": "m",
        "method": "conjugate",
        "reliable": True,
        "value": {'(1, "a")': "inf", "2": "-inf", "true": "nan", "b": [1, 2]},
    }
    assert list(second["value"]) == ["1", '"1"']


def test_users_text_stays_text(tmp_path):
    label = "<script>\x1b[2J</script>"
    result = Result(label, "enumeration", table=[[label, 1.0]], closed_form=label)
    assert "\x1b" not in repr(result)
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed(result._repr_html_())
    assert tags == {"div", "table", "thead", "tbody", "tr", "th", "td"}
    write_csv(
        {"=a": np.array(["=1+1", 'x,"y"'], dtype=object), "b": np.array([[-1], [2]])}, tmp_path / "d.csv"
    )
    rows = list(csv.reader((tmp_path / "d.csv").read_text().splitlines()))
    assert rows == [["'=a", "b[0]"], ["'=1+1", "-1"], ['x,"y"', "2"]]


def test_a_label_with_a_line_end_stays_in_its_cell(tmp_path):
    labels = ["a\rb", "c\r\n", "d\ne", ""]
    write_csv({"x\r": np.array(labels, dtype=object)}, tmp_path / "d.csv")
    with open(tmp_path / "d.csv", newline="") as file:
        assert list(csv.reader(file)) == [["x\r"], *([label] for label in labels)]


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(PplError, match="pip install pandas"):
        to_pandas({"x": np.zeros(2)})
