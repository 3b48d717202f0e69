"""Read what is installed in an environment from its files, without importing anything."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from packaging.direct_url import DirectUrl, DirectUrlValidationError
from packaging.metadata import parse_email

from accelres.environment.interpreter import Interpreter
from accelres.host.readers.torch import backend_of, read_version_file
from accelres.model.build import Build, backend_named, backend_of_label
from accelres.model.release import Direct, Installed
from accelres.support.names import normalise
from accelres.support.text import decode
from accelres.support.versions import label_of, release_of

_METADATA_FOLDERS = (".dist-info", ".egg-info")
# An install reads the environment several times, and parsing is most of that.
_parse_headers = lru_cache(maxsize=2048)(parse_email)


def installed_packages(interpreter: Interpreter) -> dict[str, Installed]:
    """Map each normalised name to its package. Of two copies, the one that imports find first is kept."""
    found: dict[str, Installed] = {}
    for package in every_distribution(interpreter):
        found.setdefault(package.name, package)
    return found


def every_distribution(interpreter: Interpreter, prefix: str = "") -> Iterator[Installed]:
    """List in import order all packages whose folder name starts with `prefix`, including shadowed copies."""
    for folder in _search_path(interpreter):
        for name in _names_in(folder):
            wanted = name.endswith(_METADATA_FOLDERS) and name.lower().startswith(prefix)
            if wanted and (package := _read_distribution(folder / name)):
                yield package


def installed_torch(interpreter: Interpreter) -> Build | None:
    torch = next((found for found in every_distribution(interpreter, "torch") if found.name == "torch"), None)
    if torch is None:
        return None
    folders = (Path(torch.path).parent, *_search_path(interpreter))
    source = next(filter(None, (_text(folder / "torch" / "version.py") for folder in folders)), "")
    reading = read_version_file(source)
    if backend_of_label(torch.version) or not reading.torch:
        reading = reading._replace(torch=torch.version)
    if not source:
        reading = reading._replace(torch_cuda=_cuda_required_by(torch))
    return Build(torch.version, backend_of(reading), "environment")


def is_vendor_build(build: Build, installed: Mapping[str, Installed]) -> bool:
    """Tell whether no index could put this torch back, as with an image's, conda's or one built from source."""
    release, label = release_of(build.version), label_of(build.version)
    if (label and not backend_named(label)) or re.search(r"a\d+$", release):
        return True
    torch = installed.get("torch")
    if torch is None:
        return False
    from_source = torch.direct is not None and torch.direct.kind != "archive"
    by_other_means = torch.installer not in ("", "pip", "uv") and not torch.installer.lower().startswith("poetry")
    unofficial_rocm = build.family == "rocm" and not label
    return from_source or by_other_means or unofficial_rocm or torch.path.endswith(".egg-info")


def _cuda_required_by(torch: Installed) -> str | None:
    pins = "\n".join(torch.requires_dist)
    match = re.search(r"(?m)^(?:nvidia-cuda-runtime|cuda-toolkit)[^=\n]*==(\d+\.\d+)", pins)
    return match[1] if match else None


def _search_path(interpreter: Interpreter) -> list[Path]:
    """List PYTHONPATH, which cluster modules set, then each site folder followed by what its `.pth` files add."""
    entries = "" if interpreter.is_isolated else os.environ.get("PYTHONPATH", "")
    folders = [Path(entry) for entry in entries.split(os.pathsep) if entry]
    for site in interpreter.import_order or interpreter.site_packages:
        folders.append(site)
        for name in _names_in(site):
            if name.endswith(".pth"):
                lines = (line.strip() for line in _text(site / name).splitlines())
                folders += (site / line for line in lines if line and not line.startswith(("#", "import")))
    return list({os.path.realpath(folder): folder for folder in folders}.values())


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208 - a Path for each of several hundred entries is slow
    except (OSError, ValueError):
        return []


def _text(path: Path) -> str:
    """Read a file, or return no text if that fails, since one damaged package must not hide the others."""
    try:
        return decode(path.read_bytes())
    except OSError:
        return ""


def _read_distribution(path: Path) -> Installed | None:
    text = _text(path / "METADATA") or _text(path / "PKG-INFO") or _text(path)
    fields, repeated = _parse_headers(text.partition("\n\n")[0])
    name, version = (fields.get(key) or next(iter(repeated.get(key, ())), "") for key in ("name", "version"))
    if not (name and version):
        return None
    return Installed(
        name=normalise(str(name).strip()),
        version=str(version).strip(),
        requires_dist=tuple(fields.get("requires_dist") or _egg_requirements(_text(path / "requires.txt"))),
        extras=tuple(fields.get("provides_extra", ())),
        installer=_text(path / "INSTALLER").strip(),
        direct=_read_direct(_text(path / "direct_url.json")),
        path=str(path),
    )


def _egg_requirements(text: str) -> Iterator[str]:
    """Convert an egg's `requires.txt`, which groups lines under `[extra:marker]` headings, to requirements."""
    markers: list[str] = []
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            markers = [part for part in (marker and f"({marker})", extra and f'extra == "{extra}"') if part]
        else:
            yield f"{line} ; {' and '.join(markers)}" if markers else line


def _read_direct(text: str) -> Direct | None:
    try:
        record = DirectUrl.from_dict(json.loads(text))
    except (DirectUrlValidationError, ValueError, TypeError, AttributeError):
        return None
    if record.vcs_info:
        return Direct("git", record.url, revision=record.vcs_info.commit_id, subdirectory=record.subdirectory)
    location = record.url
    if location.startswith("file://"):
        location = re.sub(r"^/(?=[A-Za-z]:)", "", unquote(location.removeprefix("file://")))
    if record.dir_info:
        return Direct("directory", location, bool(record.dir_info.editable), subdirectory=record.subdirectory)
    return Direct("archive", location, subdirectory=record.subdirectory)
