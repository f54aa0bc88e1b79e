"""What the pictures hold, read back from their axes."""

import numpy as np
import pytest
from scipy import stats

import ppl

PAIR = "a ~ Bernoulli(0.25); k ~ Binomial(2, 0.5 if a else 0)"


def axes_of(text, *queries, data=None, **options):
    return ppl.infer(text, data).plot(*queries, **options).axes[0]


def curve(axes, label):
    return next(line for line in axes.lines if line.get_label() == label).get_data()


def test_a_heavy_tailed_density_keeps_its_peak():
    x, heights = curve(axes_of("x ~ Cauchy(0, 1)", "x"), "posterior")
    assert heights == pytest.approx(stats.cauchy.pdf(x), abs=0.002)


@pytest.mark.parametrize(
    ("law", "frozen"), [("Gamma(2, 1)", stats.gamma(2)), ("Poisson(3)", stats.poisson(3))]
)
def test_a_cdf(law, frozen):
    x, heights = curve(axes_of(f"x ~ {law}", "x", kind="cdf"), "posterior")
    assert heights == pytest.approx(frozen.cdf(x), abs=1e-6)


def test_a_contour_holds_the_share_that_it_is_marked_with():
    posterior = ppl.infer("x ~ Normal(0, 1); y ~ Normal(x^2, 0.5)")
    axes = posterior.plot("(x, y)", kind="contour").axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("x", "y")
    assert {text.get_text() for text in axes.texts} == {"50%", "80%", "95%"}
    # The true half is where x^2 + (2 * (y - x^2))^2 < 2 log 2. Smoothing bends it only a little.
    x, y = axes.collections[0].get_paths()[-1].vertices.T
    assert np.median(x**2 + (2 * (y - x**2)) ** 2) == pytest.approx(2 * np.log(2), rel=0.15)


def test_a_discrete_pair_is_a_heat_map_and_prints_as_a_grid():
    table = [[0.75, 0, 0], [0.0625, 0.125, 0.0625]]
    assert axes_of(PAIR, "(a, k)").images[0].get_array().T.tolist() == [pytest.approx(row) for row in table]
    assert [line.split()[:7] for line in repr(ppl.infer(PAIR).query("(a, k)")).splitlines()[1:]] == [
        ["a", "=", "false", "0.75", "0", "0", "0.75"],
        ["a", "=", "true", "0.0625", "0.125", "0.0625", "0.25"],
        ["total", "0.8125", "0.125", "0.0625", "1", "exact"],
    ]


def test_a_heat_map_leaves_out_faint_tails_and_names_its_axes_as_written():
    axes = axes_of("k ~ Poisson(1); b ~ Bernoulli(0.5)", "(k + 10, b)")
    assert [label.get_text() for label in axes.get_xticklabels()] == list(map(str, range(10, 17)))
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("k + 10", "b")


@pytest.mark.parametrize(("pair", "kind"), [("(x, x)", None), ("(x, 1)", "contour"), ("(x, x > 0)", "heat")])
def test_a_pair_without_area_is_still_drawn(pair, kind):
    assert axes_of("x ~ Normal(0, 1)", pair, kind=kind).get_xlabel() == "x"


def test_a_long_family_is_a_sorted_forest_whose_labels_stay_text(tmp_path):
    names = [f"$\\bad_{number}$" for number in range(30)]
    text = "for i in 0..29 { e[names[i]] ~ Normal(i, 1) }"
    axes = axes_of(text, "e", data={"names": names}, file=tmp_path / "forest.svg")
    assert [label.get_text() for label in axes.get_yticklabels()] == [
        name.replace("$", r"\$") for name in reversed(names)
    ]
    assert axes.lines[0].get_xdata() == pytest.approx(range(29, -1, -1))


def test_an_array_against_a_column_is_a_band_with_the_data():
    data = {"x": [3, 1, 2], "y": [3.5, 0.5, 2]}
    axes = axes_of("b ~ Normal(0, 1); observe y ~ Normal(b * x, 1)", "b * x", data=data, against="x")
    x, means = curve(axes, "posterior mean")
    assert x.tolist() == [1, 2, 3] and means == pytest.approx(x)
    assert [each.tolist() for each in curve(axes, "data")] == list(data.values())
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(3 + 5.87989 / 15**0.5)


def test_a_map_of_numbers_is_a_curve():
    sweep = "{r: P(win | do(rate = r)) for r in [0.5, 0, 1]}"
    axes = axes_of("rate = 0.1; win ~ Bernoulli(rate^2)", sweep)
    assert axes.lines[0].get_xydata().ravel() == pytest.approx([0, 0, 0.5, 0.25, 1, 1])
    assert (axes.get_xlabel(), axes.get_title()) == ("r", "P(win | do(rate = r))")


def test_a_predictive_check_of_counts():
    text = "p ~ Beta(1, 1); observe y ~ Binomial(1, p)"
    axes = axes_of(text, data={"y": [1] * 30 + [0] * 10}, kind="check")
    assert [bar.get_height() for bar in axes.patches] == [10, 30]
    ends = [segment[:, 1] for segment in axes.collections[0].get_segments()]
    for own, shapes in zip(ends, [(11, 31), (31, 11)], strict=True):
        assert own == pytest.approx(stats.betabinom.ppf([0.025, 0.975], 40, *shapes), abs=1.5)


def test_a_predictive_check_leaves_out_gaps():
    with pytest.warns(ppl.PplWarning, match="left out"):
        data = {"x": [1, None, 2, 3], "y": [0.5, None, 2.5, None]}
        axes = axes_of("m ~ Normal(0, 1); observe y ~ Normal(m * x, 1)", data=data, kind="check")
    assert set(curve(axes, "observed")[1]) == {0, 0.5, 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "pie"}, "must be one of"),
        ({"kind": "contour"}, "needs a pair"),
        ({"kind": "check"}, "no data to check"),
        ({"against": "x"}, "not a column of known numbers"),
        ({"against": "[1, 2]"}, "an element for each"),
    ],
)
def test_a_picture_that_cannot_be_drawn(options, message):
    with pytest.raises(ppl.PplError, match=message):
        axes_of("x ~ Normal(0, 1)", "x", **options)


@pytest.mark.parametrize(
    ("text", "options", "place", "mass"),
    [
        ("z ~ Bernoulli(0.3); u ~ Exponential(1); x = 0 if z else u", {}, 0, 0.3),
        ("x ~ Mixture([0.3, 0.7], [Dirac(0.5), Normal(0, 1)])", {"method": "importance"}, 0.5, 0.3),
        ("z ~ Normal(0, 1); observe 0 ~ StudentT(3, z, 1); x = max(z, 0)", {}, 0, 0.5),
        ("z ~ Normal(0, 1); observe 0 ~ StudentT(3, z, 1); x = min(z, 0)", {}, 0, 0.5),
    ],
)
def test_a_point_mass_is_drawn_apart_from_the_density(text, options, place, mass):
    axes = ppl.infer(text, **options).plot("x").axes[0]
    assert curve(axes, "point mass")[0] == pytest.approx([place, place], abs=1e-6)
    assert float(axes.texts[0].get_text().removeprefix("probability ")) == pytest.approx(mass, abs=0.03)
    x, heights = curve(axes, "posterior")
    assert np.trapezoid(heights, x) == pytest.approx(1 - mass, abs=0.04)


def test_a_pole_is_no_point_mass():
    assert not axes_of("x ~ Gamma(0.1, 1)", "x").texts


def test_a_far_mode_that_is_left_out_is_mentioned():
    axes = axes_of("z ~ Bernoulli(0.02); x ~ Normal(20 * z, 1)", "x")
    assert axes.get_xlabel().endswith("2% is outside the picture")


def test_whole_numbers_far_apart_get_bars_that_can_be_seen():
    axes = axes_of("d ~ Categorical({0: 0.9, 1000000: 0.1})", "d")
    assert [each.get_text() for each in axes.get_yticklabels()] == ["0", "1000000"]


def test_a_heat_map_does_not_smear_modes_towards_each_other():
    text = "z ~ Bernoulli(0.5); a ~ Normal(10 * z, 0.5); b ~ Normal(10 * z, 0.5)"
    heights = axes_of(text, "(a, b)", kind="heat").collections[0].get_array()
    assert heights.max() == pytest.approx(0.5 / (2 * np.pi * 0.25), rel=0.25)


def test_long_labels_are_not_clipped_alike():
    wards = [f"Department of Internal Medicine, {side}" for side in ("North", "South")]
    axes = axes_of("e ~ Normal(0, 1, over=ward)", "e", data={"ward": wards})
    assert [each.get_text() for each in axes.get_yticklabels()] == wards


def test_no_band_joins_elements_that_differ_at_one_place():
    axes = axes_of("a ~ Normal(1, 0.1); m = a * [1, 5, 2, 6]", "m", data={"x": [1, 1, 2, 2]}, against="x")
    assert axes.lines[0].get_linestyle() == "None"


def test_a_label_that_an_element_cannot_have_keeps_its_place():
    text = 'k ~ DiscreteUniform(1, 29); s = ["early" if i < k else "late" for i in 0..29]'
    places, heights = curve(axes_of(text, "s"), '"late"')
    assert heights == pytest.approx(np.array(places) / 29) and len(places) == 30


def test_a_column_is_given_by_its_name():
    with pytest.raises(ppl.PplError, match="name of a column"):
        axes_of("x ~ Normal(0, 1, size=2)", "x", against=np.array([1, 2]))


def test_a_check_of_one_count_says_how_many_replicates_reach_it():
    axes = axes_of("p ~ Beta(1, 1); observe y ~ Binomial(10, p)", "y", data={"y": 7}, kind="check")
    share = float(axes.get_xlabel().partition("%")[0]) / 100
    assert share == pytest.approx(stats.betabinom.sf(6, 10, 8, 4), abs=0.05)


def test_answers_with_labels_for_keys_are_bars():
    axes = axes_of('x ~ Normal({"a": 1, "b": 2}, 1)', "E(x)")
    assert [bar.get_width() for bar in axes.patches] == pytest.approx([1, 2])
