"""Set replaced files aside, so that an install can be undone after a failure or a kill.

The record names a package before any of its files move. It lists the new files only once the old ones are out of their
way, so undoing may delete all that it lists. Every step of undoing can be repeated.
"""

import errno
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from accelres.environment import dist_info
from accelres.environment.state import FOLDER, damaged, read_record, record_bytes, remove_files
from accelres.install.state import JOURNAL, staging_folder
from accelres.support.files import rename_over, write_atomically

_PARTIAL = ".accelres-partial"


class Journal:
    def __init__(self, prefix: Path, sites: Iterable[Path]) -> None:
        self._prefix = prefix
        self._sites = [site for site in sites if prefix in site.parents]
        self._record = prefix / FOLDER / JOURNAL
        self._aside = prefix / FOLDER / "replaced"
        self._staged = staging_folder(prefix)
        self.names: list[str] = []
        """These packages are being changed."""
        self._arriving: dict[str, list[str]] = {}
        """An installer may have begun to write these packages. Each has its files, if they are known."""
        self._brought: list[str] = []
        """These files and whole folders may have come in from the staging folder."""
        if record := read_record(self._record):
            try:
                self.names = list(map(str, record["packages"]))
                self._arriving = {str(name): list(map(str, files)) for name, files in record["arriving"].items()}
                self._brought = list(map(str, record.get("brought", ())))
            except (KeyError, TypeError, AttributeError):
                raise damaged(self._record) from None

    def make_room(
        self, arriving: Mapping[str, Collection[Path]], leaving: Collection[str] = (), *, with_staged: bool = False
    ) -> None:
        """Set aside these packages, and any other file that the arriving or the staged ones will overwrite."""
        names = [*arriving, *leaving]
        if not names:
            return
        self.names = sorted({*self.names, *names})
        self._save()
        self._set_aside(self._without_whole_folders(self._files_of(names)))
        incoming = {name: self._inside(files) for name, files in arriving.items()}
        paths = [file for files in incoming.values() for file in files]
        paths += [path for path in self._arrivals() if _is_file(self._staged / path)] if with_staged else []
        self._set_aside([path for path in paths if os.path.lexists(f"{self._prefix}/{path}")])
        self._arriving |= incoming
        self._save()

    def bring_in(self) -> None:
        """Move what is staged into the room that was made for it. A package's metadata comes last."""
        arrivals = sorted(self._arrivals(), key=lambda path: ".dist-info" in path)
        self._brought = [path for path in arrivals if not os.path.lexists(self._prefix / path)]
        self._save()
        for path in arrivals:
            _move(self._staged / path, self._prefix / path)

    def keep(self, files: Iterable[Path]) -> None:
        """Give these files their old contents again, if they were set aside."""
        for file in self._inside(files):
            if _is_file(self._aside / file):
                _copy(self._aside / file, self._prefix / file)

    def undo(self) -> None:
        if self._arriving:
            # What is there now goes too, even if plain pip put it there after the kill.
            listed = self._inside(self._prefix / file for files in self._arriving.values() for file in files)
            self._delete([*listed, *self._files_of(self._arriving), *self._brought_files()])
            self._arriving, self._brought = {}, []
            self._save()
        if self.names:
            found = (path for path in self._aside.rglob("*") if _is_file(path) and path.name != _PARTIAL)
            for file in reversed(_metadata_first(path.relative_to(self._aside).as_posix() for path in found)):
                _move(self._aside / file, self._prefix / file)
        self.close()

    def close(self) -> None:
        """Make the changes final by deleting the record and the files that were set aside."""
        self.names, self._arriving, self._brought = [], {}, []
        self._record.unlink(missing_ok=True)
        self._empty_aside()
        shutil.rmtree(self._staged, ignore_errors=True)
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
        record = {"packages": self.names, "arriving": self._arriving, "brought": self._brought}
        write_atomically(self._record, record_bytes(record))

    def _files_of(self, names: Collection[str]) -> list[str]:
        """List the files of every copy of these packages, including half-written ones."""
        folders = [folder for site in self._sites for folder in dist_info.folders_of(site, names)]
        return self._inside(file for folder in folders for file in (*dist_info.paths_of(folder), *folder.rglob("*")))

    def _brought_files(self) -> list[str]:
        """List what came from the staging folder, except files that plain pip has since added for other packages."""
        others = {dist_info.name_of(folder) for site in self._sites for folder in site.glob("*.dist-info")}
        theirs = set(self._files_of(others - set(self._arriving)) if self._brought else ())
        tops = [self._prefix / path for path in self._inside(self._prefix / path for path in self._brought)]
        found = (path for top in tops for path in (top, *(() if top.is_symlink() else top.rglob("*"))))
        # A name inside each folder has an empty one deleted too.
        files = (path / _PARTIAL if path.is_dir() and not path.is_symlink() else path for path in found)
        return [file for file in self._inside(files) if file not in theirs]

    def _arrivals(self, below: str = "") -> Iterator[str]:
        """List the fewest staged paths that cover all staged files. A folder that is new here moves as one."""
        for entry in list(os.scandir(self._staged / below)):
            path = below + entry.name
            if path == ".lock" or (path == "lib64" and entry.is_symlink()):
                continue
            if entry.is_dir(follow_symlinks=False) and (self._prefix / path).is_dir():
                yield from self._arrivals(f"{path}/")
            else:
                yield path

    def _without_whole_folders(self, files: Collection[str]) -> list[str]:
        """Set aside each folder in site-packages that holds nothing but these files. Return the files that are left."""
        listed, moved = set(files), []
        sites = [f"{site.relative_to(self._prefix).as_posix()}/" for site in self._sites]
        inside = ((site, file.removeprefix(site)) for site in sites for file in listed if file.startswith(site))
        folders = {site + rest.partition("/")[0] for site, rest in inside if "/" in rest}
        for folder in sorted(folders, key=lambda folder: (not folder.endswith(".dist-info"), folder)):
            source, copy = self._prefix / folder, self._aside / folder
            if not copy.exists() and _holds_only(source, folder, listed):
                _move(source, copy)
                moved.append(f"{folder}/")
            elif folder.endswith(".dist-info"):
                break  # A package must not look installed while some of its files are away.
        gone = tuple(moved)
        return [file for file in files if not file.startswith(gone)]

    def _set_aside(self, files: Collection[str]) -> None:
        for file in _metadata_first(files):
            source, copy = self._prefix / file, self._aside / file
            # An earlier copy is the original, and what stands here now is of this install.
            if _is_file(source) and not _is_file(copy):
                _move(source, copy)
        self._delete(files)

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
            for cached in (folder / "__pycache__").glob("*.pyc*"):  # A half-written one has a number at the end.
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


def _holds_only(folder: Path, name: str, files: Collection[str]) -> bool:
    """Tell whether a real folder, which the list calls `name`, holds only listed files and bytecode."""
    if folder.is_symlink() or not folder.is_dir():
        return False
    for entry in list(os.scandir(folder)):
        path = f"{name}/{entry.name}"
        if entry.is_dir(follow_symlinks=False):
            if entry.name != "__pycache__" and not _holds_only(folder / entry.name, path, files):
                return False
        elif path not in files:
            return False
    return True


def _is_file(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        rename_over(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        if _is_file(source):
            _copy(source, target)
            source.unlink()
            return
        # Docker's file system, for one, renames no folder that belongs to an earlier layer.
        for path in sorted(source.iterdir(), key=lambda path: path.name != "METADATA"):
            _move(path, target / path.name)
        source.rmdir()


def _copy(source: Path, target: Path) -> None:
    """Copy by way of a temporary file, since the target may be a hard link to uv's cache."""
    target.parent.mkdir(parents=True, exist_ok=True)
    rename_over(Path(shutil.copy2(source, target.with_name(_PARTIAL), follow_symlinks=False)), target)
