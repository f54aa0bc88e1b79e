"""Libraries that ppl uses only if they are installed."""

from importlib import import_module
from types import ModuleType

from ppl.errors import PplError


def require(module: str, extra: str) -> ModuleType:
    """The module, or an error that says how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise PplError(
            f"this needs {package}, which could not be imported ({error})",
            hint=f'pip install {package}, or pip install ".[{extra}]" in a clone of ppl',
        ) from None
