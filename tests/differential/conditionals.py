"""Random discrete programs that ask for expectations given a value, as random variables."""

from differential.expressions import either
from differential.loops import Loops


class Conditionals(Loops):
    def questions(self, *quantities):
        lines = [self.evidence()] if self.chance(20) else []
        for _ in range(2):
            x, y = self.pick(*quantities), self.pick(*quantities)
            given = self.pick(self.index, self.boolean, f"{y} % 2", f"({self.index()}, {y} > 0)")
            mean = f"E({x}, given={given})"
            inner = self.pick(
                mean,
                either(f"P({x} > 0, given={given})", f"E({x} > 0, given={given})"),
                either(f"Var({x}, given={given})", f"(E({x} * {x}, given={given}) - {mean} ^ 2)"),
            )
            asked = self.pick(f"E(max({inner}, 0.37))", f"Var({inner})", f"Cov({inner}, {y})")
            lines.append(f"query {self.pick(asked, asked, f'E(abs({inner} - {y}))')}")
        return lines

    def statements(self):
        lines = [self.discrete() for _ in range(2)] + [self.statement(1)]
        return lines + self.questions(self.integer(), self.integer(0))

    def conditional(self):
        if self.chance(92):  # the others are ten times as slow
            return self.statements()
        return self.pick(self.recursion, self.nested_inference, self.random_arrays)
