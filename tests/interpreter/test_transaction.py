import pytest
from interpreter.harness import interpret

from ppl.errors import PplError
from ppl.interpreter.transaction import Transaction
from ppl.syntax.parser import parse

STEP = "data n = 2; x = 5; y ~ Normal(0, 1); observe 1 ~ Normal(y, y); while sample(Bernoulli(0.5)) { }"


def state(run):
    return {
        name: value.copy() if isinstance(value, list | dict) else value
        for name, value in vars(run).items()
        if name not in ("_while_rounds", "valid_tables", "has_unsolved", "untraceable")
    } | {"names": dict(run.top.names)}


def test_a_step_is_rolled_back_unless_it_is_committed():
    run = interpret("x ~ Bernoulli(0.5); observe x")
    before, own_log = state(run), ["kept"]
    with Transaction(run, own_log):
        run.run([parse(STEP, "step")], False)
        own_log.append("dropped")
    assert state(run) == before
    assert own_log == ["kept"]


def test_an_outer_rollback_undoes_an_inner_commit():
    run = interpret("x = 1")
    before = state(run)
    with Transaction(run):
        with Transaction(run) as inner:
            run.run([parse(STEP, "step")], False)
            assert inner.commit()
        assert (run.top.names["x"], list(run.drawn)) == (5, ["y"])
    assert state(run) == before


def test_an_error_is_rolled_back_but_keeps_its_place():
    run = interpret("x = 1")
    with pytest.raises(PplError), Transaction(run):
        run.run([parse("x = 2\nfor i in 1..9 { x = 1 / (i - 3) }", "step")], False)
    assert (run.top.names, run.loops, run.repeats, run.span.line) == ({"x": 1}, (), 1, 2)
