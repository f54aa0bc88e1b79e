"""A probabilistic programming language that is exact where it can be, and says when it is not.

>>> import ppl
>>> ppl.infer("x ~ Beta(2, 2); observe y ~ Bernoulli(x)", data={"y": [1, 0, 1]})["x"].closed_form
'Beta(4, 3)'
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "Model",
    "Posterior",
    "PplError",
    "PplWarning",
    "Result",
    "Session",
    "compare",
    "infer",
    "load",
    "load_posterior",
]

if _TYPE_CHECKING:
    from ppl.api.model import Model, Posterior, compare, infer, load, load_posterior
    from ppl.api.result import Result
    from ppl.api.session import Session
    from ppl.errors import PplError, PplWarning
else:
    # Names are imported on first use, so that `import ppl` and `ppl --help` cost nothing.
    _HOMES = {"PplError": "errors", "PplWarning": "errors", "Result": "api.result", "Session": "api.session"}

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'ppl' has no attribute {name!r}")
        return getattr(_import_module(f"ppl.{_HOMES.get(name, 'api.model')}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


def load_ipython_extension(shell: object) -> None:
    """`%load_ext ppl` calls this, to add the `%%ppl` cell magic."""
    from ppl.frontend.notebook import register

    register(shell)
