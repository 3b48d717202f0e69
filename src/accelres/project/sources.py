"""Read a project's requirements and find its code, once for all the locks that share them."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

from accelres.inputs.reading import NoSourcesError, default_sources, likely_lists, read_sources
from accelres.inputs.settings import load_knowledge
from accelres.model.demand import Inputs
from accelres.model.settings import Settings
from accelres.project.code import Code, holds_code
from accelres.scan.files import find_files


class Sources:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._inputs: dict[tuple[object, ...], Inputs] = {}
        self._code: dict[tuple[tuple[str, ...], ...], Code] = {}

    @cached_property
    def default(self) -> tuple[str, ...]:
        """The file that is read when no source is named. It is empty if the project has none."""
        with suppress(NoSourcesError):
            return default_sources(self._root)
        if any(self._root.glob("*.ipynb")) and not likely_lists(self._root) and holds_code(self._root):
            files = find_files([self._root])
            return tuple(files) if len(files) == 1 and files[0].endswith(".ipynb") else ()
        return ()

    def inputs(self, settings: Settings, *, with_members: bool = True) -> Inputs:
        sources = settings.sources or self.default
        key = sources, settings.constraint, settings.override, settings.extra, settings.group, with_members
        if key not in self._inputs:
            # Locking the imports would lose the pins of a list with an unusual name.
            is_listed = sources or settings.no_scan or likely_lists(self._root) or not holds_code(self._root)
            listed = (sources or default_sources(self._root)) if is_listed else ()
            inputs = read_sources(listed, settings._replace(root=self._root), with_members=with_members)
            self._inputs[key] = inputs if is_listed else self._with_imports(inputs, settings)
        return self._inputs[key]

    def _with_imports(self, inputs: Inputs, settings: Settings) -> Inputs:
        """Let the imports stand for the requirements, so that a new one makes the lock stale."""
        from accelres.knowledge.modules import module_table

        code, table = self.code(settings, inputs._replace(imported=())), module_table(load_knowledge(settings))
        modules = sorted(each.module for each in code.imports.lacking(table.known_part))
        return inputs._replace(imported=tuple(modules), files=(*code.files, *inputs.files))

    def code(self, settings: Settings, inputs: Inputs) -> Code:
        code = Code.of(settings, inputs)
        return self._code.setdefault((code.named, code.found), code)
