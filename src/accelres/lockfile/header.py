"""The comments at the top of a lock, the same in both formats: `# key: value`, one record a line."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from accelres.lockfile.safety import check_package, comment
from accelres.model.build import Backend, Build
from accelres.model.errors import AccelresError, InputError
from accelres.model.finding import Place
from accelres.model.lock import Binding, Dated, LearnedRule, Lock, LockedPackage, Tested, Via
from accelres.model.target import Target
from accelres.support.untrusted import without_credentials

FORMAT_VERSION = 1
COMPILED_NOTE = "compiled against torch"
HASH_NOTE = "sha256:"
RELOCK = "restore the file from version control, or delete it and run `accelres lock`"

_MARK = re.compile(r"(?mi)^[ \t]*#[ \t]*accelres-lock:")
_RECORD = re.compile(r"#\s*([a-z-]+):\s*(.*)", re.IGNORECASE)
_BODY_RECORD = re.compile(r"(?mi)^[ \t]*#[ \t]*body:[ \t]*(\S+)")
_COMMENT = re.compile(rf"#(?<!\S#)(?! {HASH_NOTE}[0-9a-f]{{64}}).*")
_NOTICES = {
    "catalogue": "the PyTorch index was unreachable, so the pins come from the bundled catalogue, without hashes.",
    "nightly": "nightly wheels expire in about two months; relock with --upgrade, or keep a copy of them.",
    "compiled": "torch must be installed before building {compiled}, as `accelres install` does.",
    "no-deps": "this lock departs from published metadata, so a plain installer needs --no-deps.",
    "provided": "the environment must already hold the provided packages; this lock never installs them.",
    "guessed": "torch is a CPU build only because no GPU was seen; `accelres lock --gpu none` confirms it.",
    "unhashed": "this lock holds no hashes.",
}


def has_header(text: str) -> bool:
    return _MARK.search(text) is not None


def body_digest(text: str) -> str:
    """Digest what an installer reads, with the hashes in notes, ignoring other comments, spacing and line ends."""
    words = [word for word in _COMMENT.sub("", text).split() if word != "\\"]
    return hashlib.sha256(" ".join(words).encode(errors="replace")).hexdigest()[:32]


def recorded_body_digest(text: str) -> str | None:
    record = _BODY_RECORD.search(text)
    return record[1] if record else None


def with_header(lock: Lock, body: str, indexes: dict[str, Any] | None = None) -> str:
    """Put the header before a lock's body. Pass `indexes` for a format whose body has no place for them."""
    lines = [
        "Written by accelres. Change it with `accelres lock`; install it with `accelres install`, pip or uv.",
        "",
        *(f"{key}: {value}" for key, value in _records(lock, body, indexes)),
        *(f"notice: [{key}] {text}" for key, text in _notices(lock)),
    ]
    return "".join(f"# {line}".rstrip() + "\n" for line in lines) + "\n" + body


def _records(lock: Lock, body: str, indexes: dict[str, Any] | None) -> Iterator[tuple[str, object]]:
    yield "accelres-lock", FORMAT_VERSION
    yield "target", _json(lock.target.to_dict())
    if lock.build:
        yield "build", _json(lock.build.to_json())
    yield "options", _json(dict(sorted(lock.options.items())))
    if indexes:
        yield "indexes", _json(indexes)
    for binding in lock.bindings:
        yield "bound", _json(binding._asdict())
    yield "inputs", comment(lock.inputs_digest)
    yield "body", body_digest(body)
    if lock.knowledge:
        yield "knowledge", lock.knowledge
    if lock.rules:
        yield "rules", _json(lock.rules)
    for period in lock.periods:
        yield "period", _json(period._asdict())
    for rule in lock.learned:
        defaults = LearnedRule._field_defaults.items()
        yield "learned", _json({key: value for key, value in rule._asdict().items() if (key, value) not in defaults})
    if lock.tested:
        yield "tested", _json(lock.tested._asdict())
    for package in lock.packages:
        if package.provided:
            check_package(package)
            fields = {
                "name": package.name,
                "version": package.version,
                "extras": package.extras,
                "via": package.via.lines(),
            }
            yield "provided", _json({key: value for key, value in fields.items() if value})


def _notices(lock: Lock) -> Iterator[tuple[str, str]]:
    compiled = [package.name for package in lock.packages if package.compiled and not package.provided]
    applies = {
        "catalogue": lock.from_catalogue,
        "nightly": lock.build is not None and lock.build.origin == "index" and ".dev" in lock.build.release,
        "compiled": bool(compiled),
        "no-deps": lock.no_deps,
        "provided": any(package.provided for package in lock.packages),
        "guessed": lock.is_guess,
        "unhashed": not lock.hashed,
    }
    return ((key, text.format(compiled=", ".join(compiled))) for key, text in _NOTICES.items() if applies[key])


def _json(value: object) -> str:
    """Write a value as one line of ASCII JSON, without credentials."""
    return json.dumps(_without_credentials(value))


def _without_credentials(value: object) -> object:
    if isinstance(value, str):
        return without_credentials(value)
    if isinstance(value, dict):
        return {key: _without_credentials(item) for key, item in value.items()}
    return [_without_credentials(item) for item in value] if isinstance(value, list | tuple) else value


def parse_header(text: str, file: str) -> Lock:
    """Read a lock's header. The only packages in the result are the provided ones."""
    mark = _MARK.search(text)
    if not mark:
        raise InputError(
            "this is not a lock that accelres wrote",
            "write one with `accelres lock`; if this file should stay as it is, give that command another -o",
            Place(file),
        )
    first_line = text.count("\n", 0, mark.start()) + 1
    fields: dict[str, Any] = {"build": None, "packages": (), "learned": ()}
    for number, line in enumerate(text[mark.start() :].split("\n"), first_line):
        line = line.strip()
        if line and not line.startswith("#"):
            break
        if record := _RECORD.match(line):
            key, place = record[1].lower(), Place(file, number)
            if key == "accelres-lock":
                _check_format_version(record[2], place)
            try:
                _read_record(key, record[2], fields)
            except (AccelresError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
                raise InputError(f"the lock's `{key}` record is damaged", RELOCK, place) from None
    if "target" not in fields:
        raise InputError("the lock's header records no target", RELOCK, Place(file, first_line))
    return Lock(**fields)


def _check_format_version(text: str, place: Place) -> None:
    if not re.fullmatch(r"[1-9][0-9]{0,5}", text):
        raise InputError(f"{text!r} is not a lock format version", RELOCK, place)
    if int(text) > FORMAT_VERSION:
        message = f"this lock has format version {text}, and this accelres reads versions up to {FORMAT_VERSION}"
        raise InputError(message, "upgrade accelres", place)


def _read_record(key: str, text: str, fields: dict[str, Any]) -> None:
    """Read one record into `fields`. Unknown keys are skipped: they are people's comments, or later additions."""
    if key == "target":
        fields["target"] = _target(json.loads(text))
    elif key == "build":
        fields["build"] = _build(json.loads(text))
    elif key == "options":
        options = json.loads(text).items()
        fields["options"] = {name: strings(value) if isinstance(value, list) else value for name, value in options}
    elif key == "indexes":
        indexes = json.loads(text)
        fields["index_url"] = _string(indexes.get("index-url", "")) or None
        fields["extra_index_urls"] = strings(indexes.get("extra-index-urls", []))
        fields["find_links"] = strings(indexes.get("find-links", []))
        fields["no_index"] = bool(indexes.get("no-index"))
    elif key == "bound" and text.startswith("{"):
        bound = json.loads(text)
        binding = Binding(int(bound["position"]), strings(bound["packages"]), bound["explicit"] is True)
        fields["bindings"] = (*fields.get("bindings", ()), binding)
    elif key == "inputs":
        fields["inputs_digest"] = text
    elif key == "knowledge" and re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        fields["knowledge"] = text
    elif key == "rules":
        fields["rules"] = strings(json.loads(text))
    elif key == "learned":
        rule = json.loads(text)
        texts = {name: _string(rule[name]) for name in ("package", "versions", "provider", "needs", "reason")}
        method = rule["method"] if rule.get("method") in ("test", "read") else "verify"
        fields["learned"] += (LearnedRule(**texts, adds=rule.get("adds") is True, method=method),)
    elif key == "tested" and text.startswith("{"):
        run = json.loads(text)
        fields["tested"] = Tested(_string(run["what"]), _string(run["where"]))
    elif key == "period" and text.startswith("{"):
        period = json.loads(text)
        dated = Dated(_string(period["pin"]), _string(period["until"]), strings(period["packages"]))
        fields["periods"] = (*fields.get("periods", ()), dated)
    elif key == "provided":
        entry = json.loads(text)
        via, extras = Via.parse(strings(entry.get("via", []))), strings(entry.get("extras", []))
        package = LockedPackage(entry["name"], entry["version"], via=via, extras=extras, provided=True)
        check_package(package)
        fields["packages"] += (package,)
    elif key == "notice":
        flags = {
            "[catalogue]": {"from_catalogue": True},
            "[no-deps]": {"no_deps": True},
            "[guessed]": {"is_guess": True},
            "[unhashed]": {"hashed": False},
        }
        fields.update(flags.get(text.partition(" ")[0], {}))


def _target(data: dict[str, Any]) -> Target:
    target = Target.from_dict(data)
    versions = (target.driver, target.cuda_compat, target.rocm, target.cuda_toolkit, target.jetpack)
    valid = (
        re.fullmatch(r"3\.[0-9]{1,2}(\.[0-9]{1,3})?t?", target.python)
        and all(version is None or re.match(r"[0-9]", version) for version in versions)
        and all(gpu.vendor in ("nvidia", "amd", "intel", "apple") for gpu in target.gpus)
        and all(gpu.arch is None or re.fullmatch(r"sm_[0-9]+[a-z]?|gfx[0-9a-f]+", gpu.arch) for gpu in target.gpus)
        and all(gpu.name is None or isinstance(gpu.name, str) for gpu in target.gpus)
    )
    if not valid:
        raise ValueError(data)
    return target


def _build(data: dict[str, Any]) -> Build:
    build = Build(data["version"], Backend.parse(data["backend"]), data["origin"])
    check_package(LockedPackage("torch", build.version))
    if build.origin not in ("pypi", "index", "direct", "environment"):
        raise ValueError(data)
    return build


def _string(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return value


def strings(value: object) -> tuple[str, ...]:
    """Return a list of strings as a tuple, and raise TypeError for anything else."""
    if not isinstance(value, list):
        raise TypeError(value)
    return tuple(map(_string, value))
