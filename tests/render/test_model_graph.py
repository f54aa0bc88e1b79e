"""The picture of a model: its vertices, its edges and their DOT."""

from ppl.options import Options
from ppl.render.dot import to_dot
from ppl.render.model_graph import graph_text, model_graph
from ppl.runtime.workspace import Workspace
from ppl.syntax.parser import parse


def graph_of(text, **data):
    workspace = Workspace(data, Options())
    workspace.run(parse(text, "m"))
    return model_graph(workspace)


def lines_of(text, **data):
    return [" ".join(line.split()) for line in graph_text(graph_of(text, **data)).splitlines()]


def test_a_fault_tree_has_its_gates_and_its_top_event():
    assert lines_of(
        "pump ~ Bernoulli(0.1); valve ~ Bernoulli(0.2); cells ~ Bernoulli(0.1, size=3)\n"
        "dry = pump or valve; dark = all(cells); top = dry or dark; observe top"
    ) == [
        "pump ~ Bernoulli",
        "valve ~ Bernoulli",
        "cells ~ Bernoulli (plate 3)",
        "dry = pump or valve <- pump, valve",
        "dark = all(cells) <- cells",
        "top = dry or dark <- dry, dark (observed)",
    ]


def test_a_value_named_in_a_loop_is_on_its_plate():
    text = "b ~ Normal(0, 1)\nfor i in 0..2 { mu = b * x[i]; observe y[i] ~ Normal(mu, 1) }"
    assert lines_of(text, x=[1.5, 2, 3], y=[1, 2, 4]) == [
        "b ~ Normal",
        "mu = b * x[i] <- b (for i in 0..2)",
        "y ~ Normal <- mu (observed; for i in 0..2)",
    ]


def test_a_chain_is_one_vertex_that_rests_on_itself():
    text = "for t in 0..3 { if t == 0 { x[t] ~ Normal(0, 1) } else { x[t] ~ Normal(x[t - 1], 1) } }"
    assert lines_of(text) == ["x ~ Normal <- x (for t in 0..3)"]


def test_a_name_that_one_branch_draws_has_no_formula():
    lines = lines_of("fair ~ Bernoulli(0.5); if fair { p = 0.5 } else { p ~ Beta(1, 1) }; observe p > 0.2")
    assert lines[-2:] == ["p <- fair, p", "observe p > 0.2 <- p"]


def test_a_solved_loop_is_one_vertex():
    lines = lines_of(
        "x ~ DiscreteUniform(1, 3)\nm = x\nwhile 0 < m < 4 { m += 1 - 2 * sample(Bernoulli(0.4)) }"
    )
    assert any(line.startswith("m solved on line 3 <-") for line in lines)
    assert not any("Categorical" in line for line in lines)


def test_dot_shades_observations_and_keeps_text_as_text():
    text = '`a"b\\N&lt;` ~ Normal(0, 1)\nfor i in 0..3 { observe y[i] ~ Normal(`a"b\\N&lt;`, 1) }'
    lines = [line.strip() for line in to_dot(graph_of(text, y=[1, 2, 3, 4])).splitlines()]
    assert 'n0 [label="a\\"b\\\\N&amp;lt;\\n~ Normal"];' in lines
    assert 'n1 [label="y\\n~ Normal", style=filled, fillcolor="gray85"];' in lines
    assert "n0 -> n1;" in lines
    assert any(line.startswith('label="i in 0..3"') for line in lines)


def test_families_are_named_as_a_program_writes_them():
    lines = lines_of(
        "a ~ Normal(0, 1); b ~ Bernoulli(logit=a); c ~ Categorical(logit=[a, 0])\n"
        "observe k ~ Poisson(exp(a)); observe k ~ Binomial(3, sigmoid(a))",
        k=2,
    )
    families = [line.split()[2] for line in lines]
    assert families == ["Normal", "Bernoulli", "Categorical", "Poisson", "Binomial"]


def test_what_is_shaded_is_what_the_name_meant_when_it_was_observed():
    assert lines_of("a ~ Bernoulli(0.5); observe a; a ~ Beta(1, 1)") == [
        "a ~ Bernoulli (observed)",
        "a ~ Beta",
    ]


def test_two_calls_share_no_draw():
    flip = "def flip(p) { u ~ Bernoulli(p); return u }\n"
    graph = graph_of(flip + "a = flip(0.2); b = flip(0.5 if a else 0.1)")
    assert [each.name for each in graph.vertices] == ["u", "a", "u", "b"]
    assert graph.edges == [(0, 1), (1, 2), (2, 3)]
    assert "u ~ Bernoulli (plate 9 calls)" in lines_of(flip + "n = " + " + ".join(["flip(0.5)"] * 9))
