"""Packages that are named by where they are: folders, archives and git repositories."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from accelres.index.addresses import Addresses
from accelres.index.archives.archive import unpack
from accelres.index.client import PackageIndex
from accelres.index.configuration import IndexConfig
from accelres.index.git import Repository, is_commit
from accelres.index.metadata.core import CoreMetadata, parse_core_metadata
from accelres.index.metadata.source_trees import sdist_metadata, stated_metadata, substitute_metadata
from accelres.index.pages.selection import Selector
from accelres.inputs.evaluate import evaluate_metadata, expand_variables
from accelres.inputs.locations import ARCHIVE_SUFFIXES, file_name, is_project, locate, wheel_release
from accelres.inputs.reading import is_unread_project
from accelres.model.demand import Demand, Inputs
from accelres.model.errors import InputError, NetworkError, RefusalError
from accelres.model.release import Direct, DirectRelease, DistFile, Metadata
from accelres.support.untrusted import without_credentials
from accelres.support.versions import version_or_none


def check_direct(direct: Direct, name: str, config: IndexConfig) -> None:
    """Stop if a URL would send away a variable, or is a source that uv's or pip's settings forbid to build."""
    Addresses(own_hosts=config.own_hosts).check_variables(f"{direct.location}/{direct.revision or ''}")
    terms = config.installers
    _, may_build = config._replace(only_binary=terms.only_binary, no_binary=terms.no_binary).formats(name)
    if not (may_build or direct.kind == "directory" or file_name(direct.location).endswith(".whl")):
        message = f"{without_credentials(direct.location)} must be built, which `no-build` or `only-binary` rules out"
        raise RefusalError(message, "require a wheel, or lift that limit in uv's or pip's settings")


def read_direct(direct: Direct, index: PackageIndex, name: str = "") -> DirectRelease:
    """Read the metadata of a path or URL, building it only if it is not static."""
    check_direct(direct, name, index.config)
    reader = _Reader(direct, name, index)
    try:
        actual = direct if direct.kind == "git" else _expanded(direct)
        if actual.kind == "git":
            release = reader.of_git(actual)
        elif actual.kind == "archive":
            release = reader.of_archive(actual)
        else:
            release = DirectRelease(direct, reader.of_folder(Path(actual.location)))
    except ValueError as error:
        raise InputError(f"cannot use {reader.label}: {error}", "correct the package or its location") from None
    if name and release.metadata.name != name:
        found = release.metadata.name
        raise InputError(f"{reader.label} holds {found}, not {name}", f"write {found} in the requirement")
    return release


def with_built_requirements(inputs: Inputs, index: PackageIndex) -> Inputs:
    """Return the inputs, with each source that had to be built replaced by what it requires."""
    requirements = []
    for demand in inputs.requirements:
        if not (demand.direct and is_unread_project(demand, inputs)):
            requirements.append(demand)
            continue
        metadata = read_direct(demand.direct, index).metadata
        for extra in set(demand.extras) - metadata.extras.keys():
            choices = ", ".join(metadata.extras) or "it has none"
            raise InputError(f"{metadata.name} has no extra `{extra}`", f"choose from: {choices}", demand.place)
        needed = [*metadata.dependencies, *(found for extra in demand.extras for found in metadata.extras[extra])]
        requirements += [
            Demand(name, range_, demand.place, extras, direct=url, parts=demand.parts)
            for name, range_, extras, url in needed
        ]
        inputs = inputs._replace(
            requires_python=",".join(filter(None, (inputs.requires_python, metadata.requires_python)))
        )
    return inputs._replace(requirements=tuple(dict.fromkeys(requirements)))


def _expanded(direct: Direct) -> Direct:
    """Expand the variables in a location, which may show that it is of another kind."""
    if direct.kind == "archive" and direct.location.lower().startswith("http"):
        return direct
    return locate(expand_variables(direct.location)).direct if "${" in direct.location else direct


class _Reader:
    def __init__(self, direct: Direct, name: str, index: PackageIndex) -> None:
        self._direct, self._name = direct, name
        self._index, self._target, self._cache = index, index.target, index.cache
        self._substitutes = index.config.replaced_metadata
        self.label = without_credentials(direct.location)

    def of_folder(self, root: Path) -> Metadata:
        return self._evaluated(self._read_tree(root))

    def of_archive(self, actual: Direct) -> DirectRelease:
        filename = expand_variables(file_name(actual.location))
        if actual.is_local and not Path(actual.location).is_file():
            raise self._absent()
        file = DistFile(filename, self._index.locate(actual.location))
        if release := wheel_release(filename):
            self._check_tags(filename)
            name, version = release
            return DirectRelease(self._direct, self._index.metadata(name, _version(version), file), file)
        if not filename.lower().endswith(ARCHIVE_SUFFIXES):
            file = file._replace(filename=f"{filename or 'source'}{'.zip' if '/zip' in file.url else '.tar.gz'}")

        def read() -> CoreMetadata:
            with _scratch() as folder:
                root = unpack(self._index.path(file), folder / "source")
                stated = None if self._substitutes or self._direct.subdirectory else sdist_metadata(root)
                return stated or self._read_tree(root)

        file = file._replace(sha256=self._index.sha256(file))
        return DirectRelease(self._direct, self._remembered(f"archive {file.sha256}", read), file)

    def of_git(self, actual: Direct) -> DirectRelease:
        with _scratch() as folder:
            repository = Repository(self._index.config.with_login(actual.location), actual.revision, folder)
            reference = f"{repository.shown}@{actual.revision or 'HEAD'}"
            is_cut_off = self._index.config.offline and not repository.is_local
            unavailable = NetworkError(f"{reference} is not in the cache", "run once without --offline")
            commit = actual.revision if is_commit(actual.revision) else None
            if not commit and is_cut_off:
                commit = str(self._cache.get("commits", reference) or "")
            elif not commit:
                commit = repository.commit()
                self._cache.put("commits", reference, commit)

            def read() -> CoreMetadata:
                if is_cut_off:
                    raise unavailable
                repository.check_out(commit)
                return self._read_tree(folder, repository.complete)

            metadata = self._remembered(f"git {repository.shown} {commit}", read)
        return DirectRelease(actual._replace(revision=commit, editable=self._direct.editable), metadata)

    def _remembered(self, content: str, read: Callable[[], CoreMetadata]) -> Metadata:
        substitutes = [tuple(each) for each in self._substitutes]
        key = f"{content} {self._direct.subdirectory} {self._target.python} {substitutes}"
        fields: Any = self._cache.get("sources", key)
        metadata = self._evaluated(CoreMetadata(*fields) if fields else (fields := read()))
        for dependency in metadata.dependencies:
            if dependency.direct and dependency.direct.is_local:
                raise ValueError(f"it requires {dependency.name} by a path, which a lock cannot point into")
        self._cache.put("sources", key, tuple(fields))
        return metadata

    def _read_tree(self, root: Path, prepare_build: Callable[[], None] = lambda: None) -> CoreMetadata:
        folder = root / (self._direct.subdirectory or "")
        if not is_project(folder):
            where = f" in {self._direct.subdirectory}" if self._direct.subdirectory else ""
            if not root.exists():
                raise self._absent()
            hint = "check the path; #subdirectory=PATH names a folder inside"
            raise InputError(f"{self.label} has no pyproject.toml or setup.py{where}", hint)
        substitute = substitute_metadata(folder, self._name, self._substitutes) if self._substitutes else None
        if found := substitute or stated_metadata(folder):
            return found
        from accelres.index.metadata.building import build_metadata

        prepare_build()
        built = build_metadata(
            folder,
            self._index.config,
            self._index.progress,
            python=self._target.python,
            label=self.label,
            name=self._name,
        )
        return parse_core_metadata(built)

    def _absent(self) -> InputError:
        hint = "check the path"
        if self._name and not self._direct.editable:
            # `pip freeze` writes the folder in which conda built a package.
            hint += f", or require {self._name} by version, as `pip list --format=freeze` writes it"
        return InputError(f"{self.label} does not exist", hint)

    def _evaluated(self, found: CoreMetadata) -> Metadata:
        return evaluate_metadata(
            found.name, _version(found.version), found.requires_dist, found.extras, found.requires_python, self._target
        )

    def _check_tags(self, filename: str) -> None:
        if Selector(self._target).rank(filename) < 0:
            raise InputError(
                f"{filename} does not install on Python {self._target.python} for {self._target.platform}",
                "name the target's wheel, add a marker to this one, or pass --python-version and --python-platform",
            )


def _version(text: str) -> str:
    version = version_or_none(text)
    if version is None:
        raise ValueError(f"{text[:80]!r} is not a version")
    return str(version)


@contextmanager
def _scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="accelres-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)
