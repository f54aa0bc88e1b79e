"""Machine code for this processor, through llvmlite. Each routine is compiled once in a process."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from functools import cache

from ppl.compiler import kernels
from ppl.compiler.kernels import Routine

_POINTER = ctypes.c_void_p
_DRIVER_TYPE = ctypes.CFUNCTYPE(None, _POINTER, _POINTER, _POINTER, _POINTER, ctypes.c_int64)
_LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):  # a worker must not start as a copy of a compilation that is half done
    os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


class _Engine:
    def __init__(self) -> None:
        import llvmlite.binding as llvm

        llvm.check_jit_execution()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=1, jit=True
        )
        self._parse = llvm.parse_assembly
        self._engine = llvm.create_mcjit_compiler(self._parse(""), machine)
        self._addresses: dict[Routine, int] = {}
        self._symbols = 0
        self._add(kernels.DRIVER)
        self.driver = _DRIVER_TYPE(self._engine.get_function_address("run_loops"))

    def _add(self, text: str) -> None:
        module = self._parse(text)
        module.verify()
        self._engine.add_module(module)
        self._engine.finalize_object()

    def addresses(self, routines: Sequence[Routine]) -> list[int]:
        if new := [each for each in routines if each not in self._addresses]:
            named = {f"loop{number}": each for number, each in enumerate(new, self._symbols)}
            self._symbols += len(new)
            self._add(kernels.module(named, new[0].lanes))
            self._addresses |= {each: self._engine.get_function_address(name) for name, each in named.items()}
        return [self._addresses[each] for each in routines]


@cache
def _engine() -> _Engine | None:
    try:
        return _Engine()
    except (ImportError, OSError, RuntimeError):  # no wheel, or a system that forbids executable memory
        return None


def is_available() -> bool:
    with _LOCK:
        return _engine() is not None


def compiled(routines: Sequence[Routine]) -> tuple[Callable[..., None], list[int]]:
    """The driver that runs a list of loops, and the addresses of these distinct routines of equal lanes."""
    with _LOCK:
        if (engine := _engine()) is None:
            raise RuntimeError("llvmlite cannot compile here")
        return engine.driver, engine.addresses(routines)
