import math

import pytest
from scipy import stats
from truth import flagged

import ppl

sf = stats.norm.sf
PAIR = "u ~ Normal(0, 1, size=2)"


@pytest.mark.parametrize(
    ("model", "event", "truth"),
    [
        (PAIR, "tanh(sum(u) / 9) > tanh(1.1)", sf(9.9 / math.sqrt(2))),
        (PAIR, "u[0] > 5.5 or u[1] / 1000 > 0.0056", sf(5.5) + sf(5.6)),
        (PAIR, "u[0] > 5.5 or u[0] > 5.6", sf(5.5)),
        (f"{PAIR}; observe 1 ~ Normal(u[0], 1)", "sum(u) > 8", sf(7.5 / math.sqrt(1.5))),
        ("u ~ Exponential(1, size=3)", "sum(u) > 22", stats.gamma.sf(22, 3)),
        (
            "b ~ Bernoulli(1e-9); u ~ Normal(0, 10 if b else 1, size=2)",
            "sum(u) > 10",
            sf(50**0.5) + 1e-9 * sf(0.5**0.5),
        ),
        (f"{PAIR}; b ~ Bernoulli(1e-6, size=2)", "sum(u) + 30 * (b[0] and b[1]) > 10", sf(50**0.5) + 1e-12),
        ("x ~ Pareto(2, 1, size=5)", "sum(x) > 1e9", 5e-18),
    ],
)
def test_to_five_per_cent(model, event, truth):
    result = ppl.infer(model, method="importance", seed=1).query(f"P({event})")
    assert result.reliable
    assert result.mcse < 0.05 * result.value
    assert abs(result.value - truth) < 4 * result.mcse


def test_an_event_that_cannot_be_reached_stays_flagged():
    result = flagged(
        f"{PAIR}; query P(sin(u[0]) - sin(u[0] + 0.1) > 0.5)", "too few draws", method="importance"
    )
    assert result.value == 0
