"""What `:help` and completion say about the language, taken from its registries."""

import inspect
import math
import textwrap
from collections.abc import Iterable

from ppl.distributions.family import Family, Parameter
from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError, did_you_mean
from ppl.interpreter.builtins import BUILTINS
from ppl.queries.registry import OPERATORS
from ppl.render.spelling import literal

STATEMENTS = {
    "observe": "`observe y ~ D` weighs by D's density at y; `observe c` keeps the worlds where c is true.",
    "query": "`query e`, `query e | c` or `query name = e` asks about e. Here a bare `e` does the same.",
    "factor": "`factor e` adds e to the log weight.",
    "data": "`data n = 10` is an input with a default, and `data n` one that must be supplied.",
    "if": "`if c { ... } else { ... }` or `a if c else b`; c may be random.",
    "for": "`for i in 1..n { ... }` goes over a range, an array or a map's keys.",
    "while": "`while c { ... }`; c may be random.",
    "break": "`break` leaves the loop, also under a random condition.",
    "continue": "`continue` goes on to the loop's next round, also under a random condition.",
    "def": "`def f(a, b) { ...; return e }` may draw, observe and recurse.",
    "do": "`P(y | do(x = 1))` sets x, and cuts it off from its causes.",
    "given": "`E(x, given=y)` is the mean of x for each value of y, as a random variable.",
    "over": "`a ~ Normal(0, 1, over=city)` makes a draw for each label, and `a[city]` gives each row's.",
    "size": "`x ~ Normal(0, 1, size=3)` makes an array of independent draws.",
    "missing": "`missing` is a gap in data. `observe` leaves it out, and `is_missing(x)` tests for it.",
    "Infer": "`Infer(f(a))` is the distribution of the call's result, given the observations inside it.",
}
# Defaults that the registry can only write as numbers.
_DEFAULTS = {("Empirical", "weights"): "equal", ("Shuffle", "k"): "all"}


def vocabulary() -> dict[str, str]:
    """Every built-in name, with a line about it."""
    functions = {
        name: (inspect.getdoc(each) or "").partition("\n")[0] for name, each in (BUILTINS | OPERATORS).items()
    }
    return functions | STATEMENTS | {name: signature(family) for name, family in FAMILIES.items()}


def parameter_names(distribution: str) -> list[str]:
    family = FAMILIES.get(distribution)
    return [*(parameter.name for parameter in family.signature), "size"] if family else []


def signature(family: Family) -> str:
    def written(parameter: Parameter) -> str:
        if parameter.default is None:
            return parameter.name
        return f"{parameter.name}={_DEFAULTS.get((family.name, parameter.name), f'{parameter.default:g}')}"

    usual = ", ".join(written(each) for each in family.signature if not each.replaces)
    others = ", ".join(each.name for each in family.signature if each.replaces)
    return f"{family.name}({usual}; {others})" if others else f"{family.name}({usual})"


def describe(topic: str) -> str:
    """The help for a distribution, function, operator, statement or one of the three lists."""
    lists: dict[str, Iterable[str]] = {
        "distributions": FAMILIES,
        "functions": BUILTINS,
        "operators": OPERATORS,
    }
    if topic in lists:
        return textwrap.fill("  ".join(sorted(lists[topic])), 78)
    if topic in FAMILIES:
        return _describe_family(FAMILIES[topic])
    known = vocabulary()
    if topic not in known:
        raise PplError(f"there is no help on `{topic}`", hint=did_you_mean(topic, [*known, *lists]))
    return known[topic] if topic in STATEMENTS else f"{_call(topic)}\n  {known[topic]}"


def _call(name: str) -> str:
    """How a function or an operator is called. Its first parameter is the interpreter's own."""
    _, *parameters = inspect.signature((BUILTINS | OPERATORS)[name]).parameters.values()
    return f"{name}({', '.join(map(_written, parameters))})"


def _written(parameter: inspect.Parameter) -> str:
    if parameter.kind is parameter.VAR_POSITIONAL:
        return "..."
    if parameter.default is parameter.empty:
        return parameter.name
    return f"{parameter.name}={'...' if parameter.default is None else literal(parameter.default)}"


def requirement(parameter: Parameter) -> str:
    shape = ("{}", "an array ({})", "a matrix ({})")[parameter.rank]
    alternative = f"; in place of {parameter.replaces}" if parameter.replaces else ""
    return shape.format(parameter.domain.description) + alternative


def _example(family: Family, parameter: Parameter) -> str:
    if parameter.name == "lower" and parameter.example == -math.inf:
        return "0"  # a bound that does something
    if parameter.example is not None:
        return literal(parameter.example)
    # Only a parameter that takes distributions has no value to show.
    if family.event_rank:
        return "Normal(0, 1, size=3)"
    return "[Normal(0, 1), Normal(4, 1)]" if parameter.rank else "Normal(0, 1)"


def _describe_family(family: Family) -> str:
    rows = {each.name: requirement(each) for each in family.signature}
    example = ", ".join(_example(family, each) for each in family.signature if not each.replaces)
    rows |= {"support": family.support_text, "example": f"x ~ {family.name}({example})"}
    width = max(map(len, rows))
    return "\n".join([signature(family), *(f"  {name:<{width}}  {text}" for name, text in rows.items())])
