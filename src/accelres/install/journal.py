"""Set replaced files aside, so that an install can be undone after a failure or a kill.

The record names a package before any of its files move. It lists the new files only once the old ones are out of their
way, so undoing may delete all that it lists. Every step of undoing can be repeated.
"""

import errno
import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from accelres.environment import dist_info
from accelres.environment.state import FOLDER, damaged, read_record, record_bytes, remove_files
from accelres.install.state import JOURNAL
from accelres.support.files import write_atomically

_PARTIAL = ".accelres-partial"


class Journal:
    def __init__(self, prefix: Path, sites: Iterable[Path]) -> None:
        self._prefix = prefix
        self._sites = [site for site in sites if prefix in site.parents]
        self._record = prefix / FOLDER / JOURNAL
        self._aside = prefix / FOLDER / "replaced"
        self.names: list[str] = []
        """These packages are being changed."""
        self._arriving: dict[str, list[str]] = {}
        """An installer may have begun to write these packages. Each has its files, if they are known."""
        if record := read_record(self._record):
            try:
                self.names = list(map(str, record["packages"]))
                self._arriving = {str(name): list(map(str, files)) for name, files in record["arriving"].items()}
            except (KeyError, TypeError, AttributeError):
                raise damaged(self._record) from None

    def make_room(self, arriving: Mapping[str, Collection[Path]], leaving: Collection[str] = ()) -> None:
        """Set aside these packages, and any other file that the arriving ones will overwrite."""
        names = [*arriving, *leaving]
        if not names:
            return
        self.names = sorted({*self.names, *names})
        self._save()
        incoming = {name: self._inside(files) for name, files in arriving.items()}
        root = f"{self._prefix}{os.sep}"
        in_the_way = (file for files in incoming.values() for file in files if os.path.lexists(root + file))
        files = [*self._files_of(names), *in_the_way]
        for file in _metadata_first(files):
            source, copy = self._prefix / file, self._aside / file
            # An earlier copy is the original, and what stands here now is of this install.
            if _is_file(source) and not _is_file(copy):
                _move(source, copy)
        self._delete(files)
        self._arriving |= incoming
        self._save()

    def keep(self, files: Iterable[Path]) -> None:
        """Give these files their old contents again, if they were set aside."""
        for file in self._inside(files):
            if _is_file(self._aside / file):
                _copy(self._aside / file, self._prefix / file)

    def undo(self) -> None:
        if self._arriving:
            # What is there now goes too, even if plain pip put it there after the kill.
            listed = self._inside(self._prefix / file for files in self._arriving.values() for file in files)
            self._delete([*listed, *self._files_of(self._arriving)])
            self._arriving = {}
            self._save()
        if self.names:
            found = (path for path in self._aside.rglob("*") if _is_file(path) and path.name != _PARTIAL)
            for file in reversed(_metadata_first(path.relative_to(self._aside).as_posix() for path in found)):
                _move(self._aside / file, self._prefix / file)
        self.close()

    def close(self) -> None:
        """Make the changes final by deleting the record and the files that were set aside."""
        self.names, self._arriving = [], {}
        self._record.unlink(missing_ok=True)
        self._empty_aside()
        remove_files([self._record], self._prefix)

    def _empty_aside(self) -> None:
        """Windows can move a loaded DLL but not delete it. Left here, it would pass for the next install's original."""
        stuck = self._aside.with_name("stuck")
        for folder in (stuck, self._aside):
            shutil.rmtree(folder, ignore_errors=True)
        for file in list(filter(_is_file, self._aside.rglob("*"))):
            _move(file, stuck / os.urandom(8).hex())
        shutil.rmtree(self._aside, ignore_errors=True)

    def _save(self) -> None:
        write_atomically(self._record, record_bytes({"packages": self.names, "arriving": self._arriving}))

    def _files_of(self, names: Collection[str]) -> list[str]:
        """List the files of every copy of these packages, including half-written ones."""
        folders = [folder for site in self._sites for folder in dist_info.folders_of(site, names)]
        return self._inside(file for folder in folders for file in (*dist_info.paths_of(folder), *folder.rglob("*")))

    def _inside(self, files: Iterable[Path]) -> list[str]:
        """Make paths relative to the environment, dropping those outside it: a wheel or a record may name any path."""
        root = os.path.join(self._prefix, "")  # noqa: PTH118 (for the final separator)
        paths = (os.path.normpath(file) for file in files)
        return [path.removeprefix(root).replace(os.sep, "/") for path in paths if path.startswith(root)]

    def _delete(self, files: Iterable[str]) -> None:
        """Delete files with their bytecode and empty folders, which Python would import as namespace packages."""
        modules: dict[Path, set[str]] = {}
        for path in (self._prefix / file for file in files):
            if _is_file(path):
                path.unlink()
            modules.setdefault(path.parent, set()).add(path.stem)
        for folder, stems in modules.items():
            for cached in (folder / "__pycache__").glob("*.pyc"):
                if cached.name.partition(".")[0] in stems:
                    cached.unlink()
        for folder in sorted(modules, reverse=True):
            with suppress(OSError):
                (folder / "__pycache__").rmdir()
            for empty in (folder, *folder.parents):
                if empty in self._sites or self._prefix not in empty.parents:
                    break
                with suppress(OSError):
                    empty.rmdir()


def _metadata_first(files: Iterable[str]) -> list[str]:
    """Sort METADATA first. A package counts as installed while it is there, so it leaves first and returns last."""
    return sorted(files, key=lambda file: (not file.endswith(".dist-info/METADATA"), file))


def _is_file(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy(source, target)
        source.unlink()


def _copy(source: Path, target: Path) -> None:
    """Copy by way of a temporary file, since the target may be a hard link to uv's cache."""
    target.parent.mkdir(parents=True, exist_ok=True)
    Path(shutil.copy2(source, target.with_name(_PARTIAL), follow_symlinks=False)).replace(target)
