"""The LLVM text of a kernel's loop, forwards for its values or backwards for its gradient.

Every function takes a count of rows, their tables of byte offsets and of constants, the values and adjoints
in memory, and whether the log density is wanted. In a table, what all rows share comes before the rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ppl.compiler.fusion import Kernel, Reference, Result
from ppl.compiler.primitives import PRIMITIVES
from ppl.compiler.vector import INTRINSICS, Function, Printer, Vector, as_vector, definition, where

_PARAMETERS = "i64 %rows, ptr %offsets, ptr %constants, ptr %values, ptr %adjoints, i64 %wanted"
# A cotangent of zero stays zero through these, whatever their arguments.
_LINEAR = ("add", "subtract", "negate", "select", "provided", "defined", "without nan", "minimum", "maximum")

# Calls each of a list of loops: (function, rows, offsets, constants).
DRIVER = """
define void @run_loops(ptr %first, ptr %end, ptr %values, ptr %adjoints, i64 %wanted) nounwind {
entry:
  br label %next
next:
  %at = phi ptr [%first, %entry], [%after, %call]
  %done = icmp eq ptr %at, %end
  br i1 %done, label %exit, label %call
call:
  %loop = load {ptr, i64, ptr, ptr}, ptr %at
  %function = extractvalue {ptr, i64, ptr, ptr} %loop, 0
  %rows = extractvalue {ptr, i64, ptr, ptr} %loop, 1
  %offsets = extractvalue {ptr, i64, ptr, ptr} %loop, 2
  %constants = extractvalue {ptr, i64, ptr, ptr} %loop, 3
  call void %function(i64 %rows, ptr %offsets, ptr %constants, ptr %values, ptr %adjoints, i64 %wanted)
  %after = getelementptr i64, ptr %at, i64 4
  br label %next
exit:
  ret void
}
"""


class Routine(NamedTuple):
    """One function of machine code. A `hot` one has its elementary functions inline."""

    kernel: Kernel
    backward: bool
    hot: bool
    lanes: int


def module(routines: dict[str, Routine], lanes: int) -> str:
    loops = [_LoopText(routine) for routine in routines.values()]
    parts = [loop.function(name) for name, loop in zip(routines, loops)]
    called: dict[Function, None] = {each: None for loop in loops for each in loop.printer.called}
    parts += map(definition, called)
    parts += [f"declare $F @llvm.{name}.v$Nf64({', '.join(['$F'] * n)})" for name, n in INTRINSICS.items()]
    text = "\n".join(parts)
    for mark, meaning in (("$F", "<$N x double>"), ("$I", "<$N x i64>"), ("$B", "<$N x i1>"), ("$N", lanes)):
        text = text.replace(mark, str(meaning))
    return text


def _table_addresses(table: str, kind: str, shared: Sequence[bool]) -> list[Vector]:
    """Where each operand's entry for the current row lies."""
    heading, width = sum(shared), len(shared) - sum(shared)
    row = Vector(f"getelementptr [{width} x {kind}], ptr {table}, i64 {{}}", Vector("%row"))
    places = {True: iter(range(heading)), False: iter(range(heading, len(shared)))}
    return [
        Vector(f"getelementptr {kind}, ptr {{}}, i64 {next(places[each])}", Vector(table) if each else row)
        for each in shared
    ]


def _load(address: Vector) -> Vector:
    return Vector("load $F, ptr {}, align 8", address)


def _splat(address: Vector) -> Vector:
    first = Vector("insertelement $F poison, double {}, i64 0", Vector("load double, ptr {}", address))
    return Vector("shufflevector $F {}, $F poison, <$N x i32> zeroinitializer", first)


class _LoopText:
    def __init__(self, routine: Routine) -> None:
        self.printer, self._kernel, self._backward = Printer(routine.hot), routine.kernel, routine.backward
        entries = _table_addresses("%offsets", "i64", self._kernel.variables)
        offsets = [Vector("load i64, ptr {}", entry) for entry in entries]
        self._value_at, self._adjoint_at = (
            [Vector(f"getelementptr i8, ptr {memory}, i64 {{}}", offset) for offset in offsets]
            for memory in ("%values", "%adjoints")
        )
        self._known: dict[str, list[Vector]] = {
            "variable": list(map(_load, self._value_at)),
            "constant": list(map(_splat, _table_addresses("%constants", "double", self._kernel.constants))),
            "step": [],
        }
        for primitive, args, _ in self._kernel.steps:
            self._known["step"].append(PRIMITIVES[primitive].code(*map(self._value, args)))

    def _value(self, reference: Reference) -> Vector:
        kind, value = reference
        return as_vector(value) if kind == "literal" else self._known[kind][int(value)]

    def _adjoints(self) -> dict[int, Vector]:
        """What one row adds to the adjoint of each variable, by reverse mode."""
        kernel = self._kernel
        found = {kernel.value: as_vector(1.0) if kernel.result is Result.TERM else _load(self._adjoint_at[0])}
        for number, (name, args, masked) in reversed(list(enumerate(kernel.steps))):
            own = Reference("step", number)
            if (cotangent := found.get(own)) is None:
                continue
            stored = own == kernel.value and kernel.result is Result.STORED
            result = self._value(Reference("variable", 0) if stored else own)
            for arg, vjp in zip(args, PRIMITIVES[name].vjps):
                if vjp is not None and arg.kind in ("step", "variable"):
                    share = vjp(cotangent, result, *map(self._value, args))
                    if masked and name not in _LINEAR:
                        share = where(cotangent.equals(0.0), 0.0, share)
                    found[arg] = found[arg] + share if arg in found else share
        return {int(number): share for (kind, number), share in found.items() if kind == "variable"}

    def _add_into(self, address: Vector, amount: str) -> None:
        at, lines = self.printer.name(address), self.printer.lines
        old, new = f"%old{len(lines)}", f"%new{len(lines)}"
        lines.append(f"{old} = load $F, ptr {at}, align 8")
        lines.append(f"{new} = fadd contract $F {old}, {amount}")
        lines.append(f"store $F {new}, ptr {at}, align 8")

    def _start(self, in_registers: Sequence[int]) -> None:
        """Loads what the rows share, and opens the loop. A backward loop takes the last row first."""
        kernel, name = self._kernel, self.printer.name
        self.printer.lines.append("entry:")
        for number, shared in enumerate(kernel.variables):
            if shared:
                name(self._known["variable"][number])
                name(self._adjoint_at[number])
        for value, shared in zip(self._known["constant"], kernel.constants):
            if shared:
                name(value)
        self.printer.lines += [
            "br label %body",
            "body:",
            "%done = phi i64 [0, %entry], [%count, %latch]",
            *(f"%sum{n} = phi $F [zeroinitializer, %entry], [%next{n}, %latch]" for n in in_registers),
            "%count = add i64 %done, 1",
            "%row = sub i64 %rows, %count" if self._backward else "%row = add i64 %done, 0",
        ]

    def function(self, symbol: str) -> str:
        kernel, name, lines = self._kernel, self.printer.name, self.printer.lines
        value, addresses = self._value(kernel.value), self._adjoint_at if self._backward else self._value_at
        amounts = self._adjoints() if self._backward else {0: value} if kernel.result is Result.ADDED else {}
        in_registers = [number for number in amounts if kernel.variables[number]]
        self._start(in_registers)
        for number, amount in [(number, name(amount)) for number, amount in amounts.items()]:
            if number in in_registers:
                lines.append(f"%next{number} = fadd contract $F %sum{number}, {amount}")
            else:
                self._add_into(addresses[number], amount)
        if kernel.result is Result.TERM:
            lines += ["%skip = icmp eq i64 %wanted, 0", "br i1 %skip, label %latch, label %term", "term:"]
            self._add_into(self._value_at[0], name(value))
        elif kernel.result is Result.STORED and not self._backward:
            lines.append(f"store $F {name(value)}, ptr {name(self._value_at[0])}, align 8")
        lines += ["br label %latch", "latch:", "%more = icmp ult i64 %count, %rows"]
        lines += ["br i1 %more, label %body, label %exit", "exit:"]
        for number in in_registers:
            self._add_into(addresses[number], f"%next{number}")
        return "\n".join([f"define void @{symbol}({_PARAMETERS}) nounwind {{", *lines, "ret void", "}"])
