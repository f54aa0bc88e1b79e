"""Expressions over vectors of lanes, and their text as LLVM instructions.

In that text, `$F`, `$I` and `$B` stand for vectors of floats, integers and truths, and `$N` for their length.
"""

from __future__ import annotations

import struct
from collections.abc import Callable


class Vector:
    """An instruction, with a `{}` for each argument. Without arguments, it is a name or a literal.

    Building one emits nothing, so only what a stored result needs is ever computed.
    """

    __slots__ = ("args", "text")

    def __init__(self, text: str, *args: Vector | float) -> None:
        self.text, self.args = text, tuple(map(as_vector, args))

    def __add__(self, other: Vector | float) -> Vector:
        return Vector("fadd contract $F {}, {}", self, other)

    def __sub__(self, other: Vector | float) -> Vector:
        return Vector("fsub contract $F {}, {}", self, other)

    def __mul__(self, other: Vector | float) -> Vector:
        return Vector("fmul contract $F {}, {}", self, other)

    def __truediv__(self, other: Vector | float) -> Vector:
        return Vector("fdiv $F {}, {}", self, other)

    def __radd__(self, other: float) -> Vector:
        return self + other

    def __rmul__(self, other: float) -> Vector:
        return self * other

    def __rsub__(self, other: float) -> Vector:
        return as_vector(other) - self

    def __rtruediv__(self, other: float) -> Vector:
        return as_vector(other) / self

    def __neg__(self) -> Vector:
        return Vector("fneg $F {}", self)

    def __abs__(self) -> Vector:
        return intrinsic("fabs", self)

    def __lt__(self, other: Vector | float) -> Vector:
        return Vector("fcmp olt $F {}, {}", self, other)

    def __le__(self, other: Vector | float) -> Vector:
        return Vector("fcmp ole $F {}, {}", self, other)

    def __gt__(self, other: Vector | float) -> Vector:
        return Vector("fcmp ogt $F {}, {}", self, other)

    def __ge__(self, other: Vector | float) -> Vector:
        return Vector("fcmp oge $F {}, {}", self, other)

    def equals(self, other: Vector | float) -> Vector:
        return Vector("fcmp oeq $F {}, {}", self, other)

    def is_nan(self) -> Vector:
        return Vector("fcmp uno $F {}, {}", self, self)


Function = Callable[[Vector], Vector]


class Call(Vector):
    """A long function of one vector, which a hot loop has inline and a cold one calls."""

    __slots__ = ("function",)

    def __init__(self, function: Function, x: Vector) -> None:
        super().__init__(f"call fastcc $F @{function.__name__}($F {{}})", x)
        self.function = function


def as_vector(x: Vector | float) -> Vector:
    return x if isinstance(x, Vector) else Vector(f"splat (double 0x{struct.pack('>d', x).hex()})")


def where(truth: Vector, then: Vector | float, otherwise: Vector | float) -> Vector:
    return Vector("select $B {}, $F {}, $F {}", truth, then, otherwise)


INTRINSICS = {"fabs": 1, "sqrt": 1, "floor": 1, "ceil": 1, "rint": 1, "sin": 1, "cos": 1, "pow": 2}


def intrinsic(name: str, *args: Vector) -> Vector:
    return Vector(f"call $F @llvm.{name}.v$Nf64({', '.join(['$F {}'] * INTRINSICS[name])})", *args)


def on_bits(x: Vector, *steps: tuple[str, int]) -> Vector:
    """The floats whose bits come from those of x by integer instructions, each with a constant."""
    bits = Vector("bitcast $F {} to $I", x)
    for instruction, operand in steps:
        bits = Vector(f"{instruction} $I {{}}, splat (i64 {operand})", bits)
    return Vector("bitcast $I {} to $F", bits)


class Printer:
    """The body of one function. An instruction that was already emitted is not emitted again."""

    def __init__(self, inline: bool) -> None:
        self.lines: list[str] = []
        self.called: dict[Function, None] = {}
        self._inline = inline
        self._names: dict[Vector, str] = {}
        self._emitted: dict[str, str] = {}

    def name(self, root: Vector) -> str:
        """Emits what the vector needs, and gives the operand that holds it."""
        names, pending = self._names, [root]
        while pending:
            vector = pending[-1]
            if missing := [arg for arg in vector.args if arg not in names]:
                pending += reversed(missing)
            elif pending.pop() not in names:
                names[vector] = self._instruction(vector) if vector.args else vector.text
        return names[root]

    def _instruction(self, vector: Vector) -> str:
        text = vector.text.format(*[self._names[arg] for arg in vector.args])
        if text not in self._emitted:
            if isinstance(vector, Call) and self._inline:
                self._emitted[text] = self.name(vector.function(vector.args[0]))
            else:
                if isinstance(vector, Call):
                    self.called[vector.function] = None
                self._emitted[text] = f"%v{len(self.lines)}"
                self.lines.append(f"{self._emitted[text]} = {text}")
        return self._emitted[text]


def definition(function: Function) -> str:
    printer = Printer(inline=True)
    result = printer.name(function(Vector("%x")))
    header = f"define internal fastcc $F @{function.__name__}($F %x) nounwind {{"
    return "\n".join([header, *printer.lines, f"ret $F {result}", "}"])
