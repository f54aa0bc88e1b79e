import numpy as np
import pytest
from inference.enumeration.random_programs import Writer, weights_of_q
from inference.enumeration.test_enumerator import PROGRAMS, joint
from inference.enumeration.worlds import brute_force, enumerator
from interpreter.harness import interpret, node_of
from truth import exact, flagged

import ppl
from ppl.inference.enumeration.elimination import branch_and_bound
from ppl.inference.enumeration.enumerator import Enumerator
from ppl.inference.errors import TooLargeError

SURVEY = "kind ~ Categorical(shares); for i in range(len(table)) { rest[i] ~ Categorical(table[i][kind]) }"


@pytest.fixture
def always_searching(monkeypatch):
    usual = Enumerator._factor_graph

    def without_constrained_orders(self, *args, **options):
        if "maximised" in options and not options.get("relaxed"):
            raise TooLargeError(0)
        return usual(self, *args, **options)

    monkeypatch.setattr(Enumerator, "_factor_graph", without_constrained_orders)
    monkeypatch.setattr(branch_and_bound, "_CELLS_AT_ONCE", 2**10)


@pytest.mark.parametrize(
    "name", [name for name in list(PROGRAMS)[::2] if "Shuffle(range" not in PROGRAMS[name]]
)
def test_the_search_finds_the_most_probable_joint_value(name, always_searching):
    run = interpret(PROGRAMS[name])
    weights, (values,) = brute_force(run, [node_of(run, "q")])
    table = joint(values, weights)
    (mode,) = enumerator(run).most_probable([node_of(run, "q")])
    assert table[tuple(np.round(mode.ravel(), 9).tolist())] == pytest.approx(max(table.values()))


@pytest.mark.parametrize("seed", range(100, 114))
def test_the_search_agrees_with_the_paths_of_random_programs(seed, always_searching):
    text, python = Writer(seed).program()
    text, python = f"{text}\nq = [q, a, v[0], v[3]]", f"{python}\nq = (q, a, v[0], v[3])"
    if table := weights_of_q(python, 1500):
        fractions = seed % 4 == 0
        run = interpret(text, fractions=fractions)
        (mode,) = enumerator(run, fractions).most_probable([node_of(run, "q")])
        assert table[tuple(mode.tolist())] == pytest.approx(max(table.values())), text


def survey(questions, kinds, answers):
    generator = np.random.default_rng(questions)
    return {
        "shares": generator.dirichlet(np.full(kinds, 20.0)),
        "table": generator.dirichlet(np.full(answers, 8.0), (questions, kinds)),
    }


def test_the_mode_of_more_answers_than_a_table_could_hold():
    """With two kinds, the mode maximises a weighted sum of their log likelihoods, for some weight."""
    data = survey(40, 2, 4)
    logs = np.log(data["table"])

    def chance(answers):
        return data["shares"] @ np.exp(logs[np.arange(40), :, answers].sum(axis=0))

    rivals = [
        (share * logs[:, 0] + (1 - share) * logs[:, 1]).argmax(axis=1) for share in np.linspace(0, 1, 2001)
    ]
    mode = exact(ppl.infer(SURVEY, data), "MAP(rest)")
    assert chance(mode) == pytest.approx(max(map(chance, rivals)), rel=1e-9, abs=0)


def test_equal_modes_are_not_all_visited():
    model = "k ~ Bernoulli(0.3); x ~ Categorical([0.4, 0.4, 0.2] if k else [0.45, 0.45, 0.1], size=40)"
    assert set(exact(ppl.infer(model), "MAP(x)")) <= {0, 1}


def test_a_sampled_mode_of_many_values_is_flagged():
    flagged(f"{SURVEY}; query MAP(rest)", "raise --ess", data=survey(12, 3, 4), method="importance", ess=500)
