"""Gathers what the readers find, in any number of files, into one `Inputs`."""

import os
import re
from pathlib import Path
from typing import Literal

from accelres.inputs.locations import is_url, path_of, relative_path
from accelres.inputs.torch_hints import (
    BackendHints,
    BuiltFor,
    built_for,
    exact_version,
    page_built_for,
    torch_index,
)
from accelres.knowledge.vocabulary import TRITON, in_family
from accelres.model.demand import BackendHint, DeclaredMetadata, Demand, Inputs
from accelres.model.errors import InputError
from accelres.model.finding import Finding, Place, Severity
from accelres.support.text import read_text
from accelres.support.untrusted import without_credentials

Role = Literal["requirement", "constraint", "override"]
IndexKind = Literal["default", "extra", "flat"]

MISTAKE = "input-mistake"
MAX_DEMANDS = 10_000

_LAST_OLD_ABI_TORCH = (2, 6)
_SYSTEMS = {
    "sys_platform": {"linux": "linux", "darwin": "darwin", "macos": "darwin", "win32": "win32", "windows": "win32"},
    "platform_system": {"linux": "Linux", "darwin": "Darwin", "macos": "Darwin", "windows": "Windows"},
}
_SYSTEM_TEST = re.compile(rf"""({"|".join(_SYSTEMS)})\s*[=!]=\s*["'](\w+)["']""")


class Collector:
    def __init__(self, root: Path = Path()) -> None:
        self.root = root
        """The folder in which pip would run, where it starts the paths in a requirements file."""
        self.demands: dict[Role, list[Demand]] = {"requirement": [], "constraint": [], "override": []}
        self.exclusions: list[str] = []
        self.hints = BackendHints()
        self.no_index = False
        self.trusted_hosts: list[str] = []
        self.pre = False
        self.only_binary: set[str] = set()
        self.no_binary: set[str] = set()
        self.exclude_newer: str | None = None
        self.requires_python: list[str] = []
        self.python_version: str | None = None
        self.declared_metadata: list[DeclaredMetadata] = []
        self.environments: list[str] = []
        self.projects: list[str] = []
        self.members: list[str] = []
        self.files: list[str] = []
        self._findings: list[Finding] = []
        self._indexes: dict[IndexKind, list[tuple[str, Place]]] = {"default": [], "extra": [], "flat": []}
        self._package_indexes: dict[str, str] = {}

    def read(self, file: str, named_at: Place | None = None) -> str:
        text = read_text(file, named_at)
        self.files.append(file)
        return text

    def report(self, place: Place, cause: str, fix: str | None = None, severity: Severity = "warning") -> None:
        """Say that a setting was read and is not honoured."""
        self._findings.append(
            Finding("input-ignored", severity, without_credentials(cause), fix and without_credentials(fix), place)
        )

    def report_mistake(self, place: Place, cause: str, fix: str) -> None:
        """Report something that the file asks for in a way that every tool ignores."""
        self._findings.append(Finding(MISTAKE, "warning", cause, fix, place))

    def add(self, demand: Demand, role: Role = "requirement") -> None:
        if len(self.demands[role]) >= MAX_DEMANDS:
            raise InputError(
                f"there are more than {MAX_DEMANDS:,} {role}s", "check that it is the right file", demand.place
            )
        self.demands[role].append(demand)
        if demand.marker:
            self._report_misspelt_systems(demand.marker, demand.place)
        built = built_for(demand)
        if built.torch:
            self._add_extension(built, demand.place, demand.marker)
        elif built.backend:
            is_nightly = re.search(r"\.dev\d{8}\+", exact_version(demand))
            self.hints.stated.append(
                BackendHint(built.backend, demand.place, "nightly" if is_nightly else "stable", demand.marker)
            )

    def add_index(self, url: str, kind: IndexKind, place: Place, base: Path = Path()) -> None:
        """Add an index or a find-links page. A path starts at `base`."""
        if not self.add_torch_index(url, place):
            self._indexes[kind].append((_index_location(url, place, base), place))
            self._add_extension(page_built_for(url), place, None)

    def add_torch_index(self, url: str, place: Place, marker: str | None = None) -> bool:
        """Take the URL as the wanted backend, if it is a PyTorch index."""
        index = torch_index(url)
        if not index:
            return False
        if index.backend:
            mirror = index.root if index.is_mirror and index.root else None
            self.hints.add_index(index, BackendHint(index.backend, place, index.channel, marker, mirror=mirror))
        elif index.channel != "stable":
            self.report(place, f"{url} names no backend and is not used", f"pass --torch-channel {index.channel}")
        elif not re.search(r"/whl(/torch\w*(\.html)?)?/*$", url):
            self.report(place, f"{url} is no backend's index and is not used", "pass --torch-backend")
        if index.is_mirror and not (index.backend and index.root):
            cause = f"{url} is read as a mirror of the PyTorch index: it names a backend, and is not searched"
            self.report(place, cause, f"to fetch torch from it, pass --torch-index-url {index.root or 'ROOT'}", "note")
        return True

    def bind(self, demand: Demand, url: str, place: Place, base: Path) -> None:
        """Record that a package must come from one index."""
        is_torchs = demand.name == TRITON or demand.name.startswith("nvidia-") or in_family(demand.name)
        if is_torchs and self.add_torch_index(url, place, demand.marker):
            return
        location = _index_location(url, place, base)
        bound = self._package_indexes.setdefault(demand.name, location)
        if bound != location:
            self.report(place, f"{demand.name} is taken from {bound} and not from {url}", "keep one index for it")
        self._add_extension(page_built_for(url), place, demand.marker)

    def finish(self) -> Inputs:
        urls = {kind: tuple(dict.fromkeys(url for url, _ in found)) for kind, found in self._indexes.items()}
        index_url = self._indexes["default"][-1][0] if urls["default"] else None
        for url, place in self._indexes["default"]:
            if url != index_url:
                self.report(place, f"the index {url} is replaced by {index_url}", "make it an --extra-index-url")
        pages = (
            self.hints.page_supplying(demand, has_other_sources=any(urls.values()))
            for demand in self.demands["requirement"]
        )
        return Inputs(
            requirements=tuple(dict.fromkeys(self.demands["requirement"])),
            constraints=tuple(dict.fromkeys(self.demands["constraint"])),
            overrides=tuple(dict.fromkeys(self.demands["override"])),
            exclusions=tuple(dict.fromkeys(self.exclusions)),
            backend_hints=self.hints.reconciled(),
            index_url=index_url,
            extra_index_urls=urls["extra"],
            find_links=tuple(dict.fromkeys((*urls["flat"], *filter(None, pages)))),
            no_index=self.no_index,
            package_indexes=self._package_indexes,
            trusted_hosts=tuple(self.trusted_hosts),
            pre=self.pre,
            only_binary=tuple(sorted(self.only_binary)),
            no_binary=tuple(sorted(self.no_binary)),
            exclude_newer=self.exclude_newer,
            requires_python=",".join(dict.fromkeys(filter(None, self.requires_python))),
            python_version=self.python_version,
            declared_metadata=tuple(self.declared_metadata),
            environments=tuple(self.environments),
            projects=tuple(dict.fromkeys(self.projects)),
            members=tuple(sorted({*self.members})),
            files=tuple(dict.fromkeys(self.files)),
            root=str(self.root),
            findings=tuple(dict.fromkeys(self._findings)),
        )

    def _report_misspelt_systems(self, marker: str, place: Place) -> None:
        """Report a misspelt name of a system. Installers compare these exactly, and silently skip the line."""
        for variable, value in _SYSTEM_TEST.findall(marker):
            if (meant := _SYSTEMS[variable].get(value.lower(), value)) != value:
                self.report_mistake(place, f'{variable} is never "{value}" on any system', f'write "{meant}"')

    def _add_extension(self, built: BuiltFor, place: Place, marker: str | None) -> None:
        if not built.torch:
            return
        self.demands["constraint"].append(Demand("torch", built.torch, place, marker=marker))
        abi = built.cxx11_abi
        if abi is False and tuple(map(int, re.findall(r"\d+", built.torch))) > _LAST_OLD_ABI_TORCH:
            cause = "the wheel's name says cxx11abiFALSE, but its torch is published for Linux with the C++11 ABI only"
            self.report(place, cause, "if it fails to import, take the cxx11abiTRUE wheel")
            abi = None
        if built.backend:
            self.hints.of_extensions.append(BackendHint(built.backend, place, marker=marker, cxx11_abi=abi))


def _index_location(url: str, place: Place, base: Path) -> str:
    if not url or not url.isprintable():
        raise InputError(f"{url!r} is not a URL or a path", "correct it", place)
    if ("${" in url and is_url(url)) or re.match(r"(?i)https?://[^/\s]+(?:/|$)", url):
        return url.replace(" ", "%20")
    if is_url(url) and not url.lower().startswith("file:"):
        raise InputError(f"{url} is not the URL of an index", "use an http(s) or file URL, or a path", place)
    path = base / path_of(url)
    if re.match(r"[\w-]+(?:\.[\w-]+)+(?::\d+)?/", url) and "${" not in url and not os.path.lexists(path):
        raise InputError(f"{url} is neither a URL nor a folder here", f"write https://{url}", place)
    return relative_path(path)
