"""The REPL's session, whose options can change."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ppl.api.model import Posterior, compare, warn
from ppl.api.result import Results
from ppl.api.session import Session
from ppl.errors import PplError, did_you_mean
from ppl.formats.data.loading import parse_setting
from ppl.formats.suffixes import is_fit
from ppl.frontend.flags import INFERENCE_OPTIONS
from ppl.frontend.opening import opened
from ppl.options import Options
from ppl.render import transcript
from ppl.render.model_graph import ModelGraph, model_graph
from ppl.render.spelling import literal
from ppl.syntax.tree import Program

if TYPE_CHECKING:
    from ppl.api.comparison import Comparison


class _Change(NamedTuple):
    before: object
    after: object


class ReplSession(Session):
    """`:set` changes an option, unless the model has a use for data of that name, now or later."""

    _how_to_supply = ":set {}=... or :data FILE"

    def __init__(self, data: object, **options: Any) -> None:
        super().__init__(data, **options)
        self._ambiguous: dict[str, _Change] = {}  # options changed by `:set`, which may yet prove to be data

    def describe_options(self, *names: str) -> str:
        options = self._workspace.options
        return "\n".join(f"{name} = {literal(getattr(options, name))}" for name in names or INFERENCE_OPTIONS)

    def graph(self) -> ModelGraph:
        with self._working() as workspace:
            return model_graph(workspace)

    def set_option(self, setting: str) -> str:
        """Change an option as one step, and return its name."""
        name, value = _parsed(setting)
        name = _option_name(name)
        options = self._options_with(name, value)
        with self._working():
            self._workspace.configure(options)
        self._ambiguous.pop(name, None)
        return name

    def set(self, setting: str) -> str | None:
        """Supply a value, or change an option and return its name."""
        name, value = _parsed(setting)
        if _option_name(name) not in INFERENCE_OPTIONS:
            self.supply({name: value})
        elif name in self.data or _mentions(self._workspace.programs, name):
            self.supply({name: value})
            warn(f"`{name}` is set as data, since the model has that name; to change the option, use :option")
        else:
            return self._set_option_or_data(setting, name, value)
        return None

    def _set_option_or_data(self, setting: str, name: str, value: object) -> str | None:
        option = _option_name(name)
        try:
            self._options_with(option, value)
        except PplError as error:
            self.supply({name: value})
            warn(f"`{name}` is set as data, and not as the option: {error.message}")
            return None
        first = self._in_force().get(option, _Change(getattr(self._workspace.options, option), value))
        self.set_option(setting)
        self._ambiguous[option] = _Change(first.before, value)
        return option

    def _options_with(self, name: str, value: object) -> Options:
        if name not in INFERENCE_OPTIONS:
            hint = did_you_mean(name, INFERENCE_OPTIONS) or "`:option` lists them"
            raise PplError(f"there is no option `{name}`", hint=hint)
        if not isinstance(value, str | int | float):
            raise PplError(f"{name} must be a single value")
        if isinstance(value, bool) != (name == "fractions"):
            raise PplError(f"{name} {'must' if name == 'fractions' else 'cannot'} be true or false")
        changes: dict[str, Any] = {name: value}
        return replace(self._workspace.options, **changes)

    def _in_force(self) -> dict[str, _Change]:
        """The ambiguous changes that have not been undone."""
        options = self._workspace.options
        return {name: each for name, each in self._ambiguous.items() if getattr(options, name) == each.after}

    def _add(self, program: Program, interactive: bool) -> Results:
        changes = {name: each for name, each in self._in_force().items() if name not in self.data}
        for name, change in changes.items():
            if _mentions([program], name):
                with self._working():
                    self._workspace.configure(self._options_with(name, change.before), {name: change.after})
                del self._ambiguous[name]
                warn(f"the model has the name `{name}`, so :set gave it data, and the option is as it was")
        return super()._add(program, interactive)

    def prior(self) -> Posterior:
        from ppl.api import fits

        with self._working() as workspace:
            return Posterior(fits.prior(workspace.model, warn))

    def compare(self, files: Sequence[str]) -> "Comparison":
        """With programs, which see this session's data, and with saved fits."""
        with self._working() as workspace:
            options = vars(workspace.options)
            others = {
                file: Posterior(opened(file, {} if is_fit(file) else workspace.data, options))
                for file in files
            }
            return compare({"this model": self, **others} if workspace.programs else others)

    def reset(self) -> None:
        super().reset()
        self._ambiguous.clear()


def _parsed(setting: str) -> tuple[str, object]:
    name, value = parse_setting(setting)
    if isinstance(value, PplError):
        raise value
    return name, value


def _option_name(written: str) -> str:
    """A flag's spelling is taken too."""
    return written.removeprefix("--").replace("-", "_")


def _mentions(programs: list[Program], name: str) -> bool:
    return bool(transcript.mentioned_data(transcript.nodes_of(programs), {name: None}))
