"""The reference interpreter: it follows one path through a program at a time, and shares only the parser.

A discrete choice forks the path. A continuous draw is a NumPy vector with an entry for each particle, and
a path's weight is then such a vector too: this is likelihood weighting. A comparison of such values forks
the path, and each side keeps the particles that agree with it. So a condition is always a plain truth
value, and control flow is Python's own. The language's arrays are lists.
"""

import functools
import itertools
import math
import operator

import numpy as np
from differential import laws
from differential.laws import require
from scipy import special

from ppl.syntax import tree

NEGLIGIBLE = 1e-20  # the weight at which an endless loop or support is cut off
OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "^": operator.pow,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def each(function, *arguments, **keywords):
    """Apply a function element by element to any lists among its arguments."""
    lengths = {len(value) for value in (*arguments, *keywords.values()) if isinstance(value, list)}
    if not lengths:
        return function(*arguments, **keywords)
    require(len(lengths) == 1)

    def at(value, i):
        return value[i] if isinstance(value, list) else value

    return [
        each(function, *(at(value, i) for value in arguments), **{k: at(v, i) for k, v in keywords.items()})
        for i in range(*lengths)
    ]


def elements(value):
    if isinstance(value, dict):
        value = list(value.values())
    return [leaf for item in value for leaf in elements(item)] if isinstance(value, list) else [value]


def extreme(pick):
    return lambda *arguments: functools.reduce(pick, elements(list(arguments))) + 0


FUNCTIONS = {
    "abs": functools.partial(each, abs),
    "exp": functools.partial(each, np.exp),
    "log": functools.partial(each, np.log),
    "sqrt": functools.partial(each, np.sqrt),
    "logit": functools.partial(each, special.logit),
    "sigmoid": functools.partial(each, special.expit),
    "where": functools.partial(each, lambda condition, a, b: a if condition else b),
    "sum": lambda x: sum(elements(x)),
    "prod": lambda x: math.prod(elements(x)),
    "mean": lambda x: sum(elements(x)) / len(elements(x)),
    "any": lambda x: any(elements(x)),
    "all": lambda x: all(elements(x)),
    "min": extreme(lambda a, b: np.minimum(a + 0, b)),
    "max": extreme(lambda a, b: np.maximum(a + 0, b)),
    "argmax": lambda x: x.index(max(x)),
    "argmin": lambda x: x.index(min(x)),
    "cumsum": lambda x: list(itertools.accumulate(x)),
    "concat": lambda *parts: elements(list(parts)),
    "reverse": lambda x: x[::-1],
    "sort": sorted,
    "len": len,
    "last": lambda x: x[-1],
    "values": elements,
    "zeros": lambda n: [0] * n,
    "range": lambda *bounds: list(range(*bounds)),
    "zip": lambda *parts: list(zip(*parts)),
    "logpdf": functools.partial(each, lambda law, x: np.log(law.density(x))),
    **{name: functools.partial(each, law) for name, law in laws.ELEMENTWISE.items()},
    **laws.WHOLE,
}


class ForkError(Exception):
    """The path has come to a choice that its trail does not make yet."""

    def __init__(self, options):
        self.options = options


class ReturnError(Exception):
    def __init__(self, value):
        self.value = value


def follow(action, names, weight, generator, particles):
    """Every way that `action(path)` can go, as its result and the finished path."""
    trails = [((), ())]
    while trails:
        choices, draws = trails.pop()
        path = Path(dict(names), weight, choices, draws, generator, particles)
        try:
            yield action(path), path
        except ForkError as fork:
            trails += [((*choices, option), tuple(path.draws)) for option in fork.options]


class Path:
    """One run, which repeats its trail's choices and random numbers, and stops at the first new choice."""

    def __init__(self, names, weight, choices, draws, generator, particles):
        self.names, self.weight, self.particles = names, weight, particles
        self._outer, self._choices, self._seeds = names, iter(choices), generator
        self.draws, self._drawn = list(draws), 0

    @property
    def generator(self):
        if self._drawn == len(self.draws):
            self.draws.append(self._seeds.integers(2**62))
        self._drawn += 1
        return np.random.default_rng(self.draws[self._drawn - 1])

    def choose(self, options):
        made = next(self._choices, None)
        if made is None:
            raise ForkError([pair for pair in options if (self.weight * pair[1]).max() > NEGLIGIBLE])
        self.weigh(made[1])
        return made[0]

    def weigh(self, factor):
        self.weight = np.where(self.weight > 0, self.weight * factor, 0)
        heaviest = self.weight.max()
        require(not np.isnan(heaviest))
        if heaviest <= NEGLIGIBLE:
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

    def key(self, nodes):
        keys = [self.value(node) for node in nodes]
        return keys[0] if len(keys) == 1 else tuple(keys)

    def pick(self, base, key):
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
            case tree.Name(name):
                return self.names[name]
            case tree.ArrayLiteral(items):
                return [self.value(item) for item in items]
            case tree.TupleLiteral(items):
                return tuple(self.value(item) for item in items)
            case tree.MapLiteral(entries):
                return {self.value(key): self.value(value) for key, value in entries}
            case tree.Comprehension(None, element, (tree.Clause(tree.Name(name), iterable, ()),)):
                outer, result = self.names, []
                for item in self.value(iterable):
                    self.names = {**outer, name: item}
                    result.append(self.value(element))
                self.names = outer
                return result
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
                return sum(each(operator.mul, self.value(left), self.value(right)))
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
            case tree.Call(name, arguments, (), keywords):
                options = {keyword.target.name: self.value(keyword.value) for keyword in keywords}
                return self.call(name, [self.value(argument) for argument in arguments], options)
        raise NotImplementedError(node)

    def call(self, name, arguments, options):
        if name == "sample":
            return self.draw(*arguments)
        if name in FUNCTIONS:
            size = options.pop("size", None)
            result = FUNCTIONS[name](*arguments, **options)
            return result if size is None else [result] * size
        definition, caller = self._outer[f"def {name}"], self.names
        self.names = {**self._outer, **dict(zip(definition.parameters, arguments, strict=True))}
        try:
            self.run(*definition.body)
        except ReturnError as returned:
            return returned.value
        finally:
            self.names = caller

    def bind(self, target, value):
        match target:
            case tree.Name(name):
                self.names[name] = value
            case tree.TupleLiteral(items):
                for item, part in zip(items, value, strict=True):
                    self.bind(item, part)
            case tree.Index(tree.Name(name), indices):
                self.names[name] = self.names.get(name, {}).copy()
                self.names[name][self.key(indices)] = value

    def observe(self, law, value):
        if isinstance(value, list) and not isinstance(law, laws.Multinomial | laws.MultivariateNormal):
            each(self.observe, law, value)
        else:
            self.weigh(law.density(value))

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
                    for item in self.value(iterable):
                        self.bind(target, item)
                        self.run(*body)
                case tree.While(condition, body):
                    while self.holds(condition):
                        self.run(*body)
                case tree.Def(name):
                    self.names[f"def {name}"] = statement
                case tree.Return(value):
                    raise ReturnError(self.value(value))
                case tree.Bare(call):
                    self.value(call)
                case _:
                    raise NotImplementedError(statement)
