"""Read and write the files in a `.dist-info` folder that say what was installed, and from where."""

import base64
import csv
import io
import json
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from accelres.model.release import Direct, Installed
from accelres.support.files import hash_file, write_atomically
from accelres.support.names import normalise
from accelres.support.untrusted import without_credentials

ORIGIN = "direct_url.json"
BUILT_FOR = "accelres_build.json"
PREBUILT = "accelres_prebuilt.json"


class RecordRow(NamedTuple):
    """One installed file, by its path from site-packages. The digest and the size may be empty."""

    path: str
    digest: str = ""
    size: str = ""


def read_rows(folder: Path) -> list[RecordRow]:
    """Read the RECORD in a `.dist-info` folder. One that is missing or damaged lists nothing."""
    try:
        with (folder / "RECORD").open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            return [RecordRow(*row[:3]) for row in csv.reader(file) if row]
    except (OSError, csv.Error):
        return []


def read_note(package: Installed, name: str) -> dict[str, Any]:
    """Read a JSON file in the package's `.dist-info`. One that is missing or damaged counts as empty."""
    try:
        return dict(json.loads(Path(package.path, name).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def write_note(package: Installed, name: str, data: bytes | None) -> None:
    """Add, replace or (for None) delete a file, and keep RECORD true so that it is uninstalled with the rest."""
    folder = Path(package.path)
    if data is None and not (folder / name).exists():
        return
    entry, recorded = f"{folder.name}/{name}", read_rows(folder)
    rows = [row for row in recorded if row.path != entry]
    if data is None:
        (folder / name).unlink(missing_ok=True)
    else:
        write_atomically(folder / name, data, durable=False)
        rows.append(RecordRow(entry, _digest(folder / name), str(len(data))))
    if recorded:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        write_atomically(folder / "RECORD", text.getvalue().encode(errors="surrogateescape"), durable=False)


def origin_record(direct: Direct, sha256: str | None) -> bytes:
    """Build PEP 610's record for an archive or a commit."""
    url = Path(direct.location).resolve().as_uri() if direct.is_local else without_credentials(direct.location)
    record: dict[str, Any] = {"url": url}
    if direct.kind == "git":
        record["vcs_info"] = {"vcs": "git", "commit_id": direct.revision, "requested_revision": direct.revision}
    else:
        record["archive_info"] = {"hashes": {"sha256": sha256}} if sha256 else {}
    if direct.subdirectory:
        record["subdirectory"] = direct.subdirectory
    return json.dumps(record).encode()


def files_of(package: Installed) -> set[str]:
    return {row.path for row in read_rows(Path(package.path))}


def paths_of(folder: Path) -> list[Path]:
    return [folder.parent / row.path for row in read_rows(folder)]


def name_of(folder: Path) -> str:
    return normalise(folder.name.partition("-")[0])


def folders_of(site: Path, names: Collection[str]) -> list[Path]:
    return [folder for folder in site.glob("*.dist-info") if name_of(folder) in names]


def is_overwritten(package: Installed, other: Installed) -> bool:
    """Tell whether a file that both packages list no longer holds what the first one installed."""
    site, theirs = Path(package.path).parent, {row.path: row for row in read_rows(Path(other.path))}
    for row in read_rows(Path(package.path)):
        name, digest, size = row
        if digest.startswith("sha256=") and theirs.get(name, row) != row:
            file = site / name
            if not file.is_file() or str(file.stat().st_size) != size or _digest(file) != digest:
                return True
    return False


def is_incomplete(package: Installed) -> bool:
    """Tell whether pip or uv was stopped before it wrote RECORD. Conda and Linux distributions omit it on purpose."""
    is_ours = package.path.endswith(".dist-info") and package.installer in ("", "pip", "uv")
    return is_ours and not Path(package.path, "RECORD").is_file()


def clear_remains(site: Path, names: Collection[str]) -> None:
    """Delete the half-written metadata of these packages, which installers refuse to replace."""
    for folder in folders_of(site, names):
        if not all((folder / name).is_file() for name in ("METADATA", "RECORD")):
            shutil.rmtree(folder)


def _digest(path: Path) -> str:
    """Hash a file in the form that RECORD uses."""
    return "sha256=" + base64.urlsafe_b64encode(bytes.fromhex(hash_file(path))).decode().rstrip("=")
