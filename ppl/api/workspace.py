"""A workspace whose options can change."""

from collections.abc import Mapping

from ppl.options import Options
from ppl.runtime.workspace import Workspace


class ConfigurableWorkspace(Workspace):
    def configure(self, options: Options, data: Mapping[str, object] | None = None) -> None:
        """Change the options, and perhaps data, as one step, and read the model again with them."""
        model = self._model
        try:
            self.options, self._model = options, model._replace(options=options)
            self.supply(data or {})
        except BaseException:
            self.options, self._model = model.options, model
            raise
        self._earlier[-1] = model

    def undo(self) -> bool:
        undone = super().undo()
        self.options = self._model.options
        return undone
