"""Random discrete programs, each written in ppl and in Python, and an enumerator of the Python's paths."""

import math
import random
from collections import Counter


class Writer:
    """Every method gives a pair: ppl text, and Python text that means the same."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers, self.arrays, self.functions = ["a", "b"], ["v"], []
        self.counters, self.named = [], 0

    def fill(self, forms, depth):
        """One of the forms, with n, c, v and d replaced by a number, condition, array and distribution."""
        form = self.random.choice(forms)
        ours, theirs = (form, form) if isinstance(form, str) else form
        makers = {"n": self.number, "c": self.condition, "v": self.array, "d": self.distribution}
        for hole in [kind + digit for kind in makers for digit in "012" if f"<{kind}{digit}>" in ours]:
            text, python = makers[hole[0]](depth - 1)
            ours, theirs = ours.replace(f"<{hole}>", text), theirs.replace(f"<{hole}>", python)
        return ours, theirs

    def number(self, depth):
        if depth <= 0:
            elements = [f"{array}[{at}]" for array in self.arrays for at in ["1", *self.counters]]
            return self.fill([*self.numbers * 2, *self.counters, *elements, "1", "2"], 0)
        forms = ["(<n0> + <n1>)", "(<n0> * <n1> % 5)", "abs(<n0> - <n1>)", "min(<n0>, <n1>)", "<n0>", "<n0>"]
        forms += ["(<n0> if <c0> else <n1>)", "sum(<v0>)", "max(<v0>)", "<v0>[<n0> % 4]", "sample(<d0>)"]
        forms += ["(6 // a if a > 0 else <n0>)", "{0: 3, 1: <n0>, 2: 1}[<n1> % 3]", "(<n0>, <n1>)[<n2> % 2]"]
        return self.fill(forms + [f"{name}(<n0>)" for name in self.functions] * 2, depth)

    def condition(self, depth):
        forms = ["(<n0> < <n1>)", "(<n0> != <n1>)", "(<n0> % 2 == 0)", "(<n0> in [0, 2, 3])"]
        if depth > 0:
            forms += ["(<c0> and <c1>)", "(<c0> or <c1>)", "(not <c0>)", "((<n0>, <n1>) != (1, <n2>))"]
            forms += ['(["x", "y", "x"][<n0> % 3] == "x")', ("any(<v0> == 1)", "(1 in <v0>)")]
        return self.fill(forms, depth)

    def array(self, depth):
        forms = [*self.arrays * 2]
        if depth > 0:
            forms += [
                "[<n0>, <n1>, 1, <n2>]",
                ("sort(<v0>)", "sorted(<v0>)"),
                ("reverse(<v0>)", "<v0>[::-1]"),
            ]
            forms += [("(<v0> + <v1>)", "list(map(sum, zip(<v0>, <v1>)))"), "[e * a % 3 for e in <v0>]"]
        return self.fill(forms, depth)

    def distribution(self, depth):
        forms = ["Bernoulli(0.3)", "Bernoulli((1 + <n0> % 3) / 5)", "Binomial(<n0> % 3, 0.4)"]
        forms += ["Categorical([[0.5, 0.5, 0], [0.1, 0, 0.9]][<n0> % 2])"]
        return self.fill([*forms, "(Bernoulli(0.2) if <c0> else Binomial(1, 0.7))"], depth)

    def name(self, letter):
        self.named += 1
        return f"{letter}{self.named}"

    def nested(self, head, python, depth, extra=()):
        kept = self.numbers[:], self.arrays[:]
        lines = [self.statement(depth - 1) for _ in range(self.random.randint(1, 2))]
        lines += [self.fill([each], 2) for each in extra]
        self.numbers, self.arrays = kept
        body = "\n".join(line for _, line in lines).replace("\n", "\n    ")
        return f"{head} {{\n" + "\n".join(line for line, _ in lines) + "\n}", f"{python}:\n    {body}"

    def statement(self, depth):
        kind = self.random.choice("==~~ooe" + "iifFwr" * (depth > 0))
        if kind in "=~":
            name = self.random.choice([self.name("x"), self.random.choice(self.numbers)])
            pair = self.fill(
                [f"{name} = <n0>" if kind == "=" else (f"{name} ~ <d0>", f"{name} = sample(<d0>)")], 3
            )
            self.numbers.append(name)
            return pair
        if kind == "o":
            soft = ("observe <n0> % 2 ~ <d0>", "weigh(<n0> % 2, <d0>)")
            return self.fill([("observe <c0> or <c1>", "observe(<c0> or <c1>)"), soft, soft], 2)
        if kind == "e":
            name, at = self.random.choice(self.arrays), self.random.choice(["2", *self.counters])
            return self.fill([(f"{name}[{at}] = <n0>", f"{name} = replaced({name}, {at}, <n0>)")], 2)
        if kind == "i":
            then = self.nested(*self.fill(["if <c0>"], 2), depth)
            otherwise = self.nested("else", "else", depth) if self.random.random() < 0.5 else ("", "")
            return f"{then[0]} {otherwise[0]}", f"{then[1]}\n{otherwise[1]}"
        if kind == "w":
            name = self.name("k")
            start = self.fill([f"{name} = <n0> % 3\nwhile {name} > 0"], 1)
            return self.nested(*start, depth, [f"{name} = {name} - 1"])
        counter, family = self.name("i"), self.name("m")
        head = self.fill([f"for {counter} in range({'<n0> % 3' if kind == 'r' else 4})"], 1)
        self.counters += [counter] * (kind != "r")
        ours, theirs = self.nested(*head, depth, [f"{family}[{counter}] = <n0>"] * (kind == "F"))
        self.counters = [each for each in self.counters if each != counter]
        if kind != "F":
            return ours, theirs
        self.arrays.append(whole := self.name("u"))
        return f"{ours}\n{whole} = values({family})", f"{family} = [0] * 4\n{theirs}\n{whole} = {family}"

    def program(self):
        starts = [
            ("v ~ Bernoulli(0.4, size=4)", "v = [sample(Bernoulli(0.4)) for _ in range(4)]"),
            ("v ~ Shuffle([0, 1, 1, 2, 3], k=4)", "v = shuffle([0, 1, 1, 2, 3], 4)"),
            "v = [2, 0, 1, 1]",
        ]
        lines = [self.fill(starts, 0)]
        lines.append(
            (
                "a ~ Binomial(2, 0.5); b ~ Bernoulli(0.6)",
                "a = sample(Binomial(2, 0.5)); b = sample(Bernoulli(0.6))",
            )
        )
        ours = "def f(t) { if t % 3 == 0 or <c0> { return <n0> }; observe t != <n1>; return t + 1 }"
        theirs = "def f(t):\n    if t % 3 == 0 or <c0>: return <n0>\n    observe(t != <n1>); return t + 1"
        lines.append(self.fill([(ours, theirs)], 2))
        self.functions.append("f")
        lines += [self.statement(2) for _ in range(self.random.randint(2, 4))]
        lines.append(self.fill([f"q = {self.numbers[-1]} + <n0> + {self.arrays[-1]}[2]"], 3))
        return tuple("\n".join(side) for side in zip(*lines))


def _binomial(n, p):
    return [math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)]


class _Path:
    """One run of the Python text. It follows the given choices, and notes the turns that it does not take."""

    def __init__(self, choices, pending):
        self.choices, self.pending, self.made, self.weight = choices, pending, 0, 1.0

    def sample(self, masses):
        if self.made == len(self.choices):
            first, *others = [value for value, mass in enumerate(masses) if mass]
            self.pending += [[*self.choices, value] for value in others]
            self.choices.append(first)
        self.made += 1
        self.weigh(self.choices[self.made - 1], masses)
        return self.choices[self.made - 1]

    def weigh(self, value, masses):
        self.weight *= masses[value] if value < len(masses) else 0

    def observe(self, holds):
        self.weight *= holds

    def shuffle(self, cards, count):
        return [cards.pop(self.sample([1 / len(cards)] * len(cards))) for _ in range(count)]


def weights_of_q(python, most_paths):
    """The total weight of each value of q, or None if there are too many paths."""
    code, table, pending = compile(python, "<model>", "exec"), Counter(), [[]]
    for _ in range(most_paths):
        path = _Path(pending.pop(), pending)
        names = {name: getattr(path, name) for name in ("sample", "weigh", "observe", "shuffle")}
        names |= {"Binomial": _binomial, "Bernoulli": lambda p: [1 - p, p], "Categorical": list}
        names["replaced"] = lambda array, at, value: [*array[:at], value, *array[at + 1 :]]
        exec(code, names)
        if path.weight:
            table[names["q"]] += path.weight
        if not pending:
            return table
    return None
