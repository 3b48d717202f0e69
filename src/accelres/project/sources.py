"""Read a project's requirements and find its code, once for all the locks that share them."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

from accelres.inputs.reading import NoSourcesError, default_sources, read_inputs
from accelres.model.demand import Inputs
from accelres.model.settings import Settings
from accelres.project.code import Code


class Sources:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._inputs: dict[tuple[tuple[str, ...], ...], Inputs] = {}
        self._code: dict[tuple[tuple[str, ...], bool], Code] = {}

    @cached_property
    def default(self) -> tuple[str, ...]:
        """The file that is read when no source is named. It is empty if the project has none."""
        with suppress(NoSourcesError):
            return default_sources(self._root)
        return ()

    def inputs(self, settings: Settings) -> Inputs:
        sources = settings.sources or self.default or default_sources(self._root)
        key = sources, settings.constraint, settings.override, settings.extra, settings.group
        if key not in self._inputs:
            self._inputs[key] = read_inputs(
                sources,
                constraints=settings.constraint,
                overrides=settings.override,
                extras=settings.extra,
                groups=settings.group,
                root=self._root,
            )
        return self._inputs[key]

    def code(self, settings: Settings, inputs: Inputs) -> Code:
        code = Code.of(settings, inputs)
        return self._code.setdefault((code.paths, code.is_binding), code)
