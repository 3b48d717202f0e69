"""Write and read `requirements.lock`, which pip 23 and uv install with no flags.

The reader takes only the forms that the writer uses. Reading 200 pins with `packaging.requirements` would add more
than a Python start-up, which `check` and an idle `lock` cannot spare (benchmarks/against_libraries.py).
"""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, unquote

from accelres.inputs.lines import known_mistake
from accelres.inputs.locations import ARCHIVE_SUFFIXES, file_name
from accelres.lockfile.header import COMPILED_NOTE, HASH_NOTE, RELOCK, parse_header, with_header
from accelres.lockfile.safety import (
    VERSION,
    check_package,
    comment,
    is_source_tree,
    lacks_no_hash,
    loaded_location,
    local_path,
    needs_exact_pin,
    relative,
    safe_url,
    saved_location,
)
from accelres.model.demand import MAIN, Part
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.model.lock import Lock, LockedPackage, Via
from accelres.model.release import Direct, DistFile
from accelres.support.names import NAME, normalise
from accelres.support.versions import release_of

_NAMED = rf"({NAME})\s*(?:\[([\w.,\s-]*)\])?\s*"
_PIN = re.compile(rf"{_NAMED}===?\s*({VERSION})", re.ASCII)
_HASH = re.compile(r"[= ]sha256:([0-9a-fA-F]{64})\s*")
_OPTION = r'(--index-url|-i|--extra-index-url|--find-links|-f)[=\s]\s*(?:"([^"]+)"|(\S+))(?:\s+#\s*(?:for (\S+)$)?.*)?'
_PLAIN_PATH = r"(?:[A-Za-z0-9._/+:-]|\$\{[A-Z0-9_]+\})+"
_PARTS_NOTE = "needed for "
_PREBUILT_NOTE = "from --prebuilt"
_EDIT_THE_INPUTS = f"make the change in the lock's sources and run `accelres lock`; or {RELOCK}"


def parse_requirements_lock(text: str, file: str, *, header_only: bool = False) -> Lock:
    lock = parse_header(text, file)
    packages = {package.name: package for package in lock.packages}
    pages: dict[str, str] = {}
    for number, line, notes in _entries(text):
        place = Place(file, number)
        if line.startswith("-") and not line.startswith(("-e ", "--editable")):
            lock = _with_option(lock, line, pages, place)
        elif header_only:
            break
        else:
            package = _package(line, notes, place)
            if package.name in packages:
                raise InputError(f"{package.name} is locked twice", _EDIT_THE_INPUTS, place)
            packages[package.name] = package
    if header_only:
        return lock._replace(packages=())
    for name in pages.keys() & packages.keys():
        packages[name] = packages[name]._replace(find_links=pages[name])
    return lock._replace(packages=tuple(packages[name] for name in sorted(packages)))


def _entries(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each logical line with its number and the indented comments under it."""
    start, continued = 0, False
    parts: list[str] = []
    notes: list[str] = []
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.strip()
        if not line or line[0] == "#":
            continued = False
            if line and raw[0] != "#":
                notes.append(line[1:])
            continue
        if not continued:
            if parts:
                yield start, " ".join(parts), notes
            start, parts, notes = number, [], []
        continued = line[-1] == "\\"
        parts.append(line[:-1] if continued else line)
    if parts:
        yield start, " ".join(parts), notes


def _with_option(lock: Lock, line: str, pages: dict[str, str], place: Place) -> Lock:
    if line.split()[0] == "--no-index":
        return lock._replace(no_index=True)
    match = re.fullmatch(_OPTION, line)
    if not match:
        raise InputError(f"a lock cannot hold the line {line[:80]!r}", _EDIT_THE_INPUTS, place)
    location = _unescaped(match[2] or match[3])
    if match[1] in ("--index-url", "-i"):
        return lock._replace(index_url=location)
    if match[1] == "--extra-index-url":
        return lock._replace(extra_index_urls=(*lock.extra_index_urls, location))
    location = loaded_location(location, Path(place.file).parent)
    if match[4]:
        pages[normalise(match[4])] = location
        return lock
    return lock._replace(find_links=(*lock.find_links, location))


def _unescaped(location: str) -> str:
    is_escaped_path = location.startswith("file:") and not location.startswith("file://")
    return unquote(location[5:]).replace("\0", "") if is_escaped_path else location


def _package(line: str, notes: list[str], place: Place) -> LockedPackage:
    if "#" in line:
        line = re.split(r"\s#", line, maxsplit=1)[0]
    requirement, *hashes = line.split(" --hash")
    requirement = requirement.strip()
    hashes += [note for note in notes if note.startswith(f" {HASH_NOTE}")]
    digests = [_digest(text, place) for text in hashes]
    direct = None
    files = tuple(DistFile("", "", digest) for digest in digests)
    pin = _PIN.fullmatch(requirement)
    if not pin:
        direct = _direct(requirement, place)
        pin = _identity(direct, notes, place)
        if direct.kind == "archive":
            url = direct.location if not direct.is_local and "${" not in direct.location else ""
            files = tuple(DistFile(file_name(direct.location), url, digest or None) for digest in digests or [""])
    extras = tuple(normalise(extra) for extra in pin[2].replace(",", " ").split()) if pin[2] else ()
    compiled = f" {COMPILED_NOTE}" in notes
    listed = next((note.removeprefix(f" {_PARTS_NOTE}") for note in notes if note.startswith(f" {_PARTS_NOTE}")), "")
    parts = tuple(map(Part.parse, listed.split(", "))) if listed else (MAIN,)
    prebuilt = next((note.split()[-1] for note in notes if note.startswith(f" {_PREBUILT_NOTE} ")), None)
    return LockedPackage(
        name=normalise(pin[1]),
        version=pin[3],
        files=files,
        via=Via.parse(_via_lines(notes)),
        extras=extras,
        direct=direct,
        compiled=compiled,
        parts=parts,
        prebuilt=prebuilt,
    )


def _digest(text: str, place: Place) -> str:
    match = _HASH.fullmatch(text)
    if not match:
        raise InputError(f"'--hash{text.rstrip()[:80]}' is not a SHA-256 hash", RELOCK, place)
    return match[1].lower()


def _direct(requirement: str, place: Place) -> Direct:
    match = re.fullmatch(rf"(?:(-e|--editable)\s+|{_NAMED}@\s*)?((?:[./]|\$\{{|[A-Za-z][\w+]*:)\S*)", requirement)
    if not match:
        raise known_mistake(requirement, place) or InputError(
            f"{requirement[:80]!r} is not an exact pin, a path or a URL", _EDIT_THE_INPUTS, place
        )
    location, _, fragment = match[4].partition("#")
    subdirectory = unquote(fragment.partition("subdirectory=")[2].partition("&")[0]) or None
    if location.startswith("git+"):
        url, _, revision = location[4:].rpartition("@")
        if "/" not in url.partition("://")[2]:  # No revision: any `@` belonged to the user name.
            url, revision = location[4:], ""
        return Direct("git", url, revision=unquote(revision) or None, subdirectory=subdirectory)
    location = _unescaped(location)
    is_remote = "://" in location and not location.startswith("file:")
    if not match[1] and (is_remote or location.lower().endswith(ARCHIVE_SUFFIXES)):
        return Direct("archive", location, subdirectory=subdirectory)
    return Direct("directory", location, editable=bool(match[1]), subdirectory=subdirectory)


def _identity(direct: Direct, notes: list[str], place: Place) -> re.Match[str]:
    """Find the name, extras and version of a path or URL in the note under it, unless a wheel's name differs."""
    noted = next(filter(None, (_PIN.fullmatch(note[4:]) for note in notes if note.startswith(" is "))), None)
    filename = file_name(direct.location)
    named = _PIN.fullmatch("==".join(filename.split("-")[:2])) if filename.endswith(".whl") else None
    if noted and (not named or release_of(named[3]) == release_of(noted[3])):
        return noted
    if named:
        return named
    raise InputError(f"the note that says which package {direct.location} holds is missing", RELOCK, place)


def _via_lines(notes: list[str]) -> tuple[str, ...]:
    for position, note in enumerate(notes):
        if note.startswith(" via "):
            return (note[5:],)
        if note == " via":
            return tuple(source[3:] for source in notes[position + 1 :] if source.startswith("   "))
    return ()


def render_requirements(lock: Lock, folder: Path) -> str:
    lock = lock._replace(hashed=lock.hashed and all(map(lacks_no_hash, lock.packages)))
    return with_header(lock, _body(lock, folder))


def render_plain_requirements(lock: Lock, folder: Path) -> str:
    """Write the pins without a header, and with `==` throughout, since some tools cannot read `===`."""
    lines = [f"Exported by accelres for Python {lock.target.python} on {lock.target.platform}, {lock.target.hardware}."]
    lines += ["It departs from published metadata, so install it with --no-deps."] if lock.no_deps else []
    lines += [f"The environment must hold {each.name}=={each.version}." for each in lock.packages if each.provided]
    return "".join(f"# {comment(line)}\n" for line in lines) + "\n" + _body(lock._replace(build=None), folder)


def source_trees(lock: Lock) -> list[str]:
    """Return the packages that are folders or git commits. pip refuses a file that has hashes beside one of these."""
    return [package.name for package in lock.packages if is_source_tree(package) and not package.provided]


def _body(lock: Lock, folder: Path) -> str:
    packages = sorted((package for package in lock.packages if not package.provided), key=lambda each: each.name)
    for package in packages:
        check_package(package)
    options = "".join(f"{line}\n" for line in _written_options(lock, packages, folder))
    hashes_as_notes = bool(source_trees(lock))
    entries = "".join(_written_entry(package, lock, hashes_as_notes=hashes_as_notes) for package in packages)
    return f"{options}\n{entries}" if options else entries


def _written_options(lock: Lock, packages: list[LockedPackage], folder: Path) -> Iterator[str]:
    if lock.no_index:
        yield "--no-index"
    if lock.index_url:
        yield f"--index-url {_option_value(lock.index_url, Path())}"
    for url in lock.extra_index_urls:
        yield f"--extra-index-url {_option_value(url, Path())}"
    for location in lock.find_links:
        # Of all paths in a requirements file, installers take only these from the file's own folder.
        yield f"--find-links {_option_value(location, folder)}"
    for package in packages:
        if package.find_links:
            yield f"--find-links {_option_value(package.find_links, folder)}  # for {package.name}"


def _option_value(location: str, folder: Path) -> str:
    saved = saved_location(location, folder)
    if "://" in saved or re.fullmatch(_PLAIN_PATH, saved):
        return saved
    return f'"{saved}"' if re.fullmatch(r"[\w ./+:()-]+", saved) else f"file:{quote(saved, errors='replace')}"


def _written_entry(package: LockedPackage, lock: Lock, *, hashes_as_notes: bool) -> str:
    name = f"{package.name}[{','.join(package.extras)}]" if package.extras else package.name
    notes = []
    if package.direct:
        line = _direct_line(name, package.direct)
        notes.append(f"is {name}=={package.version}")
    else:
        line = f"{name}{'===' if needs_exact_pin(package, lock) else '=='}{package.version}"
    digests = dict.fromkeys(file.sha256 for file in package.files if file.sha256 and lock.hashed)
    if hashes_as_notes:
        notes += [f"{HASH_NOTE}{digest}" for digest in digests]
    else:
        line += "".join(f" \\\n    --hash=sha256:{digest}" for digest in digests)
    if package.compiled:
        notes.append(COMPILED_NOTE)
    if package.prebuilt:
        notes.append(f"{_PREBUILT_NOTE} {comment(package.prebuilt)}")
    if package.parts != (MAIN,):
        notes.append(_PARTS_NOTE + comment(", ".join(map(str, package.parts))))
    via = package.via.lines()
    if len(via) == 1:
        notes.append(f"via {comment(via[0])}")
    elif via:
        notes += ["via", *(f"  {comment(source)}" for source in via)]
    return "\n    # ".join([line, *notes]) + "\n"


def _direct_line(name: str, direct: Direct) -> str:
    fragment = f"#subdirectory={quote(direct.subdirectory, errors='replace')}" if direct.subdirectory else ""
    if direct.kind == "git":
        url = Path(direct.location).absolute().as_uri() if direct.is_local else direct.location.removeprefix("git+")
        revision = f"@{quote(direct.revision, errors='replace')}" if direct.revision else ""
        return f"{name} @ git+{safe_url(url)}{revision}{fragment}"
    path = local_path(direct.location)
    if path is None:
        return (
            f"-e {safe_url(direct.location)}" if direct.editable else f"{name} @ {safe_url(direct.location)}{fragment}"
        )
    if direct.kind == "directory" and direct.subdirectory:
        path, fragment = f"{path}/{direct.subdirectory}", ""
    path = relative(path, Path())
    if fragment or not re.fullmatch(_PLAIN_PATH, path):
        # This is the only spelling of an awkward path that pip and uv read alike.
        path = f"file:{quote(path, errors='replace')}{fragment}"
    return f"-e {path}" if direct.editable else path
