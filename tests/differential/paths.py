"""The reference interpreter: it follows one path through a program at a time, and shares only the parser.

A discrete choice forks the path. A continuous draw is a NumPy vector with an entry for each particle, and
a path's weight is then such a vector too: this is likelihood weighting. A comparison of such values forks
the path, and each side keeps the particles that agree with it. So a condition is always a plain truth
value, and control flow is Python's own. The language's arrays are lists.

Loops and recursion have too many paths to list. Where the rules say so, the paths of a loop that reach the
same state in the same round are merged, and a call draws from a table of its results, which is worked out
to a greater and greater depth. Both stop when what is left weighs next to nothing.
"""

import functools
import itertools
import math
import operator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from differential import laws
from differential.functions import FUNCTIONS, OPERATORS, each, elements, is_missing
from differential.laws import require
from scipy import stats

from ppl.syntax import tree

DENSITIES = "densities observed"  # kept among the names, where no program can spell it
MOST_STEPS = 60_000  # a few seconds of work
LEAST_DEPTH = 6  # more than any generated countdown, whose table is empty until it reaches the bottom


class Rules(NamedTuple):
    negligible: float = 1e-20  # the weight at which an endless loop or support is cut off
    unit: float = 1  # answers above this are judged in relative terms
    merges: bool = False  # only for programs whose draws are all discrete
    ranks: bool = False  # mass outweighs density: only for programs whose paths all observe the same data
    particles: int = 4000


@dataclass
class Run:
    """What all the paths through a program share."""

    generator: np.random.Generator
    particles: int
    rules: Rules
    tables: dict = field(default_factory=dict)
    read_by_functions: set = field(default_factory=set)
    steps: int = 0


class TooManyPathsError(Exception):
    pass


class JumpError(Exception):
    """A `break` or a `continue`."""


class ForkError(Exception):
    """The path has come to a choice that its trail does not make yet."""

    def __init__(self, options):
        self.options = options


class ReturnError(Exception):
    def __init__(self, value):
        self.value = value


def frozen(value):
    if isinstance(value, dict):
        return frozenset((key, frozen(item)) for key, item in value.items())
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


def merge(pairs):
    """The pairs of a value and a weight, with one for each distinct value."""
    totals = {}
    for value, weight in pairs:
        totals.setdefault(frozen(value), [value, 0])[1] += weight
    return list(totals.values())


def given_of(node):
    """The expression after `given=`, if the node is a call that has one."""
    return next((each.value for each in getattr(node, "keywords", ()) if each.target.name == "given"), None)


def follow(action, names, weight, shared, outer=None, depth=None):
    """Every way that `action(path)` can go, as its result and the finished path."""
    trails = [((), ())]
    while trails:
        shared.steps += 1
        if shared.steps > MOST_STEPS:
            raise TooManyPathsError
        choices, draws = trails.pop()
        path = Path(dict(names), weight, choices, draws, shared, outer, depth)
        try:
            yield action(path), path
        except ForkError as fork:
            trails += [((*choices, option), tuple(path.draws)) for option in fork.options]


class Path:
    """One run, which repeats its trail's choices and random numbers, and stops at the first new choice.

    Within a function, `outer` holds the program's names, and `depth` says how deep its calls may yet go.
    """

    def __init__(self, names, weight, choices, draws, shared, outer, depth):
        self.names, self.weight, self.particles = names, weight, shared.particles
        self._shared, self._rules, self._choices = shared, shared.rules, iter(choices)
        self._outer, self._depth = outer, depth
        self.draws, self._drawn = list(draws), 0

    @property
    def generator(self):
        if self._drawn == len(self.draws):
            self.draws.append(self._shared.generator.integers(2**62))
        self._drawn += 1
        return np.random.default_rng(self.draws[self._drawn - 1])

    def _matters(self, weight):
        return (weight if isinstance(weight, float) else weight.max()) > self._rules.negligible

    def choose(self, options):
        """The options are read only if the choice is new, so a generator's work is done once."""
        made = next(self._choices, None)
        if made is None:
            raise ForkError([pair for pair in options if self._matters(self.weight * pair[1])])
        self.weigh(made[1])
        return made[0]

    def weigh(self, factor):
        self.weight = (
            self.weight * factor if self._rules.merges else np.where(self.weight > 0, self.weight * factor, 0)
        )
        if not self._matters(self.weight):
            require(not np.isnan(self.weight).any())
            raise ForkError([])

    def plain(self, value):
        """A value with few outcomes, as the same Python number in every particle."""
        if isinstance(value, np.ndarray):
            return self.choose((outcome, value == outcome) for outcome in np.unique(value).tolist())
        return value.item() if isinstance(value, np.generic) else value

    def holds(self, node):
        values = elements(self.value(node))
        require(all(self.plain(value) in (0, 1) for value in values))
        return all(values)

    def draw(self, law):
        return each(lambda one: one.draw(self), law)

    def compare(self, symbol, left, right):
        if symbol in ("in", "not in"):
            return any(self.compare("==", left, item) for item in right) == (symbol == "in")
        if isinstance(left, tuple):
            return all(self.compare("==", list(left), list(right))) == (symbol == "==")
        return each(lambda a, b: self.plain(OPERATORS[symbol](a, b)), left, right)

    def comprehension(self, name, iterable, filters, make):
        outer, result = self.names, []
        for item in self.value(iterable):
            self.names = {**outer, name: item}
            if all(map(self.holds, filters)):
                result.append(make())
        self.names = outer
        return result

    def key(self, nodes):
        keys = [self.value(node) for node in nodes]
        return keys[0] if len(keys) == 1 else tuple(keys)

    def outcome(self, node):
        return frozen(self.value(node))

    def pick(self, base, key):
        if isinstance(key, list) and len(key) == len(base) and all(isinstance(one, bool) for one in key):
            return list(itertools.compress(base, key))
        if isinstance(key, list):
            return [self.pick(base, one) for one in key]
        if isinstance(key, slice):
            return base[key]
        if isinstance(key, tuple) and not isinstance(base, dict):
            return functools.reduce(self.pick, key, base)
        key = key if isinstance(key, tuple) else self.plain(key)
        require(key in (base if isinstance(base, dict) else range(len(base))))
        return base[key if isinstance(base, dict) else int(key)]

    def value(self, node):
        match node:
            case None:
                return None
            case tree.Literal(value):
                return value if isinstance(value, int | str) else float(value)
            case tree.Name("missing"):
                return math.nan
            case tree.Name(name):
                return self.names[name]
            case tree.ArrayLiteral(items):
                return [self.value(item) for item in items]
            case tree.TupleLiteral(items):
                return tuple(self.value(item) for item in items)
            case tree.MapLiteral(entries):
                return {self.value(key): self.value(value) for key, value in entries}
            case tree.Comprehension(None, element, (tree.Clause(tree.Name(name), iterable, filters),)):
                return self.comprehension(name, iterable, filters, lambda: self.value(element))
            case tree.Comprehension(key, element, (tree.Clause(tree.Name(name), iterable, filters),)):
                return dict(self.comprehension(name, iterable, filters, lambda: self.key((key, element))))
            case tree.Unary("not", operand):
                return each(operator.not_, self.value(operand))
            case tree.Unary("-", operand):
                return each(operator.neg, self.value(operand))
            case tree.Binary("and", left, right):
                return self.holds(left) and self.holds(right)
            case tree.Binary("or", left, right):
                return self.holds(left) or self.holds(right)
            case tree.Binary("..", left, right):
                return list(range(int(self.plain(self.value(left))), int(self.plain(self.value(right))) + 1))
            case tree.Binary("@", left, right):
                return sum(elements(each(operator.mul, self.value(left), self.value(right))))
            case tree.Binary(symbol, left, right):
                a, b = self.value(left), self.value(right)
                require(symbol not in ("/", "//", "%") or not any(np.all(one == 0) for one in elements(b)))
                return each(OPERATORS[symbol], a, b)
            case tree.Comparison((symbol,), (left, right)):
                return self.compare(symbol, self.value(left), self.value(right))
            case tree.Comparison(symbols, operands):
                values = [self.value(operand) for operand in operands]
                return all(map(self.compare, symbols, values, values[1:]))
            case tree.Conditional(condition, then, otherwise):
                return self.value(then if self.holds(condition) else otherwise)
            case tree.Slice(start, stop, step):
                return slice(self.value(start), self.value(stop), self.value(step))
            case tree.Index(base, indices):
                return self.pick(self.value(base), self.key(indices))
            case tree.Call("Infer", (tree.Call(name, arguments),)):
                pairs = self.results(name, [self.value(argument) for argument in arguments], None)
                total = sum(weight for _, weight in pairs)
                require(total > 0)
                return laws.Table([(value, weight / total) for value, weight in pairs])
            case tree.Call() if given := given_of(node):
                return self._shared.tables[node.span][self.outcome(given)]
            case tree.Call(name, arguments, (), keywords):
                options = {keyword.target.name: self.value(keyword.value) for keyword in keywords}
                return self.call(name, [self.value(argument) for argument in arguments], options)
        raise NotImplementedError(node)

    def call(self, name, arguments, options):
        if name == "sample":
            return self.draw(*arguments)
        if name in FUNCTIONS:
            size = options.pop("size", None)
            if options.pop("skip_missing", False):
                arguments = [[value for value in elements(arguments) if not is_missing(value)]]
            result = FUNCTIONS[name](*arguments, **options)
            return result if size is None else [result] * size
        if self._rules.merges:
            return self.choose(self.results(name, arguments, self._depth))
        return self.enter(name, arguments)

    def enter(self, name, arguments):
        caller = self.names, self._outer
        self._outer = self._outer or self.names
        definition = self._outer[f"def {name}"]
        self.names = {**self._outer, **dict(zip(definition.parameters, arguments, strict=True))}
        try:
            self.run(*definition.body)
        except ReturnError as returned:
            return returned.value
        finally:
            self.names, self._outer = caller

    def results(self, name, arguments, depth):
        """A call's results and their weights, over the runs that nest no deeper than `depth`, if given."""
        read, tables = self._shared.read_by_functions, self._shared.tables
        outer = {k: v for k, v in (self._outer or self.names).items() if k in read or k.startswith("def ")}
        key = name, frozen(arguments), frozen(outer), depth
        if key not in tables and depth is None:
            totals = []
            while len(totals) < LEAST_DEPTH or totals[-1] - totals[-3] > self._rules.negligible:
                tables[key] = self.results(name, arguments, len(totals) + 1)
                totals.append(sum(weight for _, weight in tables[key]))
        elif key not in tables:
            paths = follow(
                lambda path: path.enter(name, arguments), outer, 1.0, self._shared, None, depth - 1
            )
            tables[key] = merge((value, path.weight) for value, path in paths) if depth else []
        return tables[key]

    def loop(self, begins, body):
        """Run the body while `begins(path, number)` says that there is a round of that number."""

        def step(path, number):
            """None if the loop goes on, and otherwise a list of what it returns from its function."""
            try:
                if not begins(path, number):
                    return []
                path.run(*body)
            except JumpError as jump:
                return [] if jump.args == ("break",) else None
            except ReturnError as returned:
                return [returned.value]
            return None

        if self._rules.merges:
            names, returned = self.choose(self._exits(step))
            self.names = dict(names)
        else:
            returned = next(end for number in itertools.count() if (end := step(self, number)) is not None)
        if returned:
            raise ReturnError(*returned)

    def _exits(self, step):
        """The states in which a loop ends, with their weights. Names that it makes do not outlive a round."""
        states, exits, number = [(self.names, self.weight)], [], 0
        while states:
            reached, action = [], functools.partial(step, number=number)
            for state in states:
                for end, path in follow(action, *state, self._shared, self._outer, self._depth):
                    names = {name: path.names[name] for name in self.names}
                    if end is None:
                        reached.append((names, path.weight))
                    else:
                        exits.append(((names, end), path.weight / self.weight))
            states, number = merge(reached), number + 1
        yield from merge(exits)

    def take(self, number, target, items):
        if number < len(items):
            self.bind(target, items[number])
        return number < len(items)

    def bind(self, target, value):
        match target:
            case tree.Name(name):
                self.names[name] = value
            case tree.TupleLiteral(items):
                for item, part in zip(items, value, strict=True):
                    self.bind(item, part)
            case tree.Index(tree.Name(name), indices):
                self.names[name] = self.names.get(name, {}).copy()
                key = self.key(indices)
                require(isinstance(self.names[name], dict) or key in range(len(self.names[name])))
                self.names[name][key] = value

    def observe(self, law, value):
        if isinstance(value, list) and not isinstance(law, laws.Multinomial | laws.MultivariateNormal):
            each(self.observe, law, value)
        elif self._rules.ranks and isinstance(law, laws.Mixture):
            self.observe(self.choose(zip(law.parts, law.weights)), value)
        elif not is_missing(value):
            self.weigh(law.density(value))
            if self._rules.ranks and isinstance(getattr(law, "family", None), stats.rv_continuous):
                self.names[DENSITIES] = self.names.get(DENSITIES, 0) + 1

    def run(self, *statements):
        for statement in statements:
            match statement:
                case tree.Draw(target, law):
                    self.bind(target, self.draw(self.value(law)))
                case tree.Assign(target, value):
                    self.bind(target, self.value(value))
                case tree.Observe(condition, None):
                    self.weigh(self.holds(condition))
                case tree.Observe(value, law):
                    self.observe(self.value(law), self.value(value))
                case tree.Factor(value):
                    self.weigh(np.exp(sum(elements(self.value(value)))))
                case tree.If(condition, then, otherwise):
                    self.run(*(then if self.holds(condition) else otherwise))
                case tree.For(target, iterable, body):
                    self.loop(
                        functools.partial(Path.take, target=target, items=list(self.value(iterable))), body
                    )
                case tree.While(condition, body):
                    self.loop(lambda path, _, condition=condition: path.holds(condition), body)
                case tree.Bare(tree.Name("break" | "continue" as word)):
                    raise JumpError(word)
                case tree.Def(name):
                    self.names[f"def {name}"] = statement
                    read = (node.name for node in statement.descendants() if isinstance(node, tree.Name))
                    self._shared.read_by_functions.update(read)
                case tree.Return(value):
                    raise ReturnError(self.value(value))
                case tree.Bare(call):
                    self.value(call)
                case _:
                    raise NotImplementedError(statement)
