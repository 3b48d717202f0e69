"""`[tool.uv.sources]` and `[[tool.uv.index]]`: where a project's requirements come from."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from pathlib import Path

from accelres.inputs.collector import Collector, Role
from accelres.inputs.declared import all_of
from accelres.inputs.evaluate import check_marker, with_extras_decided
from accelres.inputs.installers.entries import Setting
from accelres.inputs.installers.indexes import ConfiguredIndex, indexes_of, literal
from accelres.inputs.installers.table import UV_INDEX_KEYS
from accelres.inputs.locations import locate, relative_path
from accelres.inputs.project import read_pyproject
from accelres.inputs.toml_nodes import Node
from accelres.inputs.torch_hints import torch_index
from accelres.inputs.workspace import members_of
from accelres.model.demand import Demand
from accelres.model.release import Direct
from accelres.support.names import normalise, suggestion

_SOURCE_KEYS = (
    *("index", "git", "rev", "tag", "branch", "url", "path", "workspace"),
    *("subdirectory", "editable", "package", "marker", "extra", "group"),
)


class UvSources:
    """Applies a project's sources and indexes. A workspace member also inherits those of the workspace's root."""

    def __init__(
        self, uv: Node, collector: Collector, extras: Collection[str], groups: Collection[str], root: Node | None = None
    ) -> None:
        """Takes the table of the workspace's `root` if that was read already, with its indexes."""
        self._collector = collector
        self._extras, self._groups = extras, groups
        self._has_bound_torch = False
        self._added: set[str] = set()
        self._workspace = root or _workspace_of(uv)
        tables = [uv, self._workspace] if self._workspace and self._workspace.file != uv.file else [uv]
        self._sources = {
            normalise(name): node for table in reversed(tables) for name, node in table.get("sources").table().items()
        }
        named = [list(indexes_of(Setting("index", table.get("index"), "uv", "project"))) for table in tables]
        self._inherited = [] if root else [index for indexes in named[1:] for index in indexes]
        self._indexes_by_name = {index.name: index for indexes in reversed(named) for index in reversed(indexes)}
        if tables[-1].file != uv.file:
            collector.files.append(tables[-1].file)

    def add(self, demand: Demand, role: Role = "requirement") -> None:
        """Add the demand, and what its sources make of it."""
        demand = demand._replace(marker=with_extras_decided(demand.marker, self._extras))
        self._added.add(demand.name)
        sources = self._chosen(demand.name) if not demand.direct else []
        needs_plain = True
        for source in sources:
            self._report_other_keys(source, _SOURCE_KEYS)
            marker = self._marker(source)
            narrowed = demand._replace(marker=all_of(demand.marker, marker))
            if source.get("index").exists:
                self._bind(narrowed, source)
            elif direct := self._located(narrowed, source):
                self._collector.add(direct, role)
                needs_plain = needs_plain and bool(marker)
        if needs_plain:
            self._collector.add(demand, role)

    def constrain_the_rest(self, *, has_unread_requirements: bool) -> None:
        """Add the other sources as constraints, in case a workspace member or a build of the project requires them."""
        required = {demand.name for demand in self._collector.demands["requirement"]}
        if has_unread_requirements or required & self._members.keys():
            self.constrain(self._sources.keys() - required)

    def constrain(self, names: Collection[str]) -> None:
        """Apply the sources of these packages wherever they are needed."""
        for name in filter(self._chosen, sorted(names)):
            self.add(Demand(name, "", self._sources[name].place), "constraint")

    def report_unused(self, mentioned: Callable[[], Collection[str]]) -> None:
        """Warn of sources for packages that the project does not list. As in uv, they apply only in a workspace."""
        unused = [] if self._workspace else sorted(self._sources.keys() - self._added)
        listed = mentioned() if unused else ()
        for name in (name for name in unused if name not in listed):
            cause = f"the source of {name} is not applied, since the project does not list {name}"
            self._collector.report(self._sources[name].place, cause, f"add {name} to its dependencies")

    def add_indexes(self, indexes: Sequence[ConfiguredIndex]) -> None:
        """Add the indexes that any package may come from. Of several PyTorch indexes, uv would use only the first."""
        has_backend = self._has_bound_torch
        for index in (*indexes, *self._inherited):
            if index.entry.key == "index":
                self._report_other_keys(index.entry.node.entries()[int(index.node.path[-2])], UV_INDEX_KEYS)
            is_torchs = index.entry.key == "index" and torch_index(index.written) is not None
            if index.explicit or (is_torchs and has_backend):
                continue
            has_backend |= is_torchs
            self._collector.add_index(index.written, index.kind, index.node.place, index.folder)

    def _report_other_keys(self, table: Node, known: Collection[str]) -> None:
        for key, node in table.table().items():
            if key not in known:
                self._collector.report(node.place, f"`{node.name}` is not applied", suggestion(key, known, "") or None)

    def _chosen(self, name: str) -> list[Node]:
        return [
            source
            for source in (self._sources[name].one_or_more() if name in self._sources else ())
            if normalise(source.get("extra").text()) in ("", *self._extras)
            and normalise(source.get("group").text()) in ("", *self._groups)
        ]

    def _marker(self, source: Node) -> str | None:
        marker = with_extras_decided(source.get("marker").text(), self._extras)
        try:
            check_marker(marker or "")
        except ValueError as error:
            raise source.error(f"is not usable: {error}", "correct the marker") from None
        return marker

    def _bind(self, demand: Demand, source: Node) -> None:
        name = source.get("index").text()
        indexes = self._indexes_by_name
        if name not in indexes:
            fix = suggestion(name, indexes, "declare it in a [[tool.uv.index]] table")
            raise source.error(f"names the index {name!r}, which is not declared", fix)
        index, url = indexes[name], indexes[name].written
        if index.kind == "flat" and not torch_index(url):
            self._collector.add_index(url, "flat", source.place, index.folder)
        self._has_bound_torch |= torch_index(url) is not None
        self._collector.bind(demand, url, source.place, index.folder)
        if source.get("marker").exists and not torch_index(url):
            cause = f"{demand.name} is taken from the index {name!r} whether or not the source's marker holds"
            self._collector.report(source.place, cause, severity="note")

    def _located(self, demand: Demand, source: Node) -> Demand | None:
        demand = demand._replace(specifier="", place=source.place)
        if source.get("workspace").value:
            if demand.name not in self._members:
                raise source.error("names no member of the workspace", "add its folder to tool.uv.workspace.members")
            editable = source.get("editable").value is not False
            return demand._replace(direct=Direct("directory", relative_path(self._members[demand.name]), editable))
        git = source.get("git").text()
        location = f"git+{git.removeprefix('git+')}" if git else source.get("url").text() or source.get("path").text()
        if not location:
            raise source.error("names no source", "give one of index, git, url, path or workspace")
        if subdirectory := source.get("subdirectory").text():
            location += f"{'&' if '#' in location else '#'}subdirectory={subdirectory}"
        try:
            found = locate(literal(location), editable=source.get("editable").flag(), base=_folder(source))
        except ValueError as error:
            raise source.error(f"is not usable: {error}", "correct it") from None
        revision = source.get("rev").text() or source.get("tag").text() or source.get("branch").text()
        direct = found.direct._replace(revision=revision) if git and revision else found.direct
        return demand._replace(direct=direct, hashes=found.hashes)

    @cached_property
    def _members(self) -> dict[str, Path]:
        if not self._workspace:
            return {}
        root = _folder(self._workspace)
        return {normalise(read_pyproject(root).get("project", "name").text()): root} | members_of(self._workspace)


def _folder(node: Node) -> Path:
    return Path(node.file).parent


def _workspace_of(uv: Node) -> Node | None:
    """Find the `[tool.uv]` of the workspace's root. Folders above are searched only if a source names a workspace."""
    if uv.get("workspace").exists:
        return uv
    sources = (source for node in uv.get("sources").table().values() for source in node.one_or_more())
    if not any(source.get("workspace").value for source in sources):
        return None
    for parent in _folder(uv).resolve().parents:
        root = read_pyproject(Path(relative_path(parent))).get("tool", "uv")
        if root.get("workspace").exists:
            return root
    return None
