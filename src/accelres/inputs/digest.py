"""A digest of what the inputs ask for. A lock that records another digest is stale."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from accelres.inputs.declared import NotDeclaredError, spelled_out
from accelres.inputs.evaluate import plain_marker
from accelres.inputs.locations import PROJECT_FILES, has_file, is_url, relative_path
from accelres.inputs.project import read_project, read_pyproject
from accelres.model.demand import Demand, Inputs
from accelres.support.text import read_text
from accelres.support.untrusted import without_credentials

Fact = tuple[object, ...]


def inputs_digest(inputs: Inputs) -> str:
    """Digest what the inputs ask for. Comments, order, spelling, credentials and the working directory do not count."""
    anchor = _anchor(inputs)
    facts = sorted({json.dumps(fact) for fact in _facts(inputs, anchor)})
    return hashlib.sha256("\n".join(facts).encode()).hexdigest()


def parts_digest(inputs: Inputs) -> str:
    """Digest which part asks for what. Unlike `inputs_digest`, it changes when a line moves to another group."""
    anchor = _anchor(inputs)
    facts = {
        json.dumps((str(part), _demand(demand, anchor))) for demand in inputs.requirements for part in demand.parts
    }
    return hashlib.sha256("\n".join(sorted(facts)).encode()).hexdigest()[:16]


def _anchor(inputs: Inputs) -> Path:
    """Return the folder to which paths are made relative, so that the working directory does not count."""
    return Path(inputs.files[0]).parent if inputs.files else Path(inputs.root)


def _facts(inputs: Inputs, anchor: Path) -> Iterator[Fact]:
    for role in ("requirements", "constraints", "overrides"):
        for demand in getattr(inputs, role):
            yield role, *_demand(demand, anchor)
            if demand.direct and demand.direct.kind == "directory":
                owner = _location(demand.direct.location, anchor)
                yield from (("project", owner, *fact) for fact in _project(demand, anchor))
    yield from (("imported", module) for module in inputs.imported or ())
    for hint in inputs.backend_hints:
        yield "backend", str(hint.backend), hint.channel, plain_marker(hint.marker), hint.cxx11_abi
    # The first index that has a package supplies it, so their order counts.
    yield from (("index", rank, _location(url, anchor)) for rank, url in enumerate(inputs.extra_index_urls))
    yield from (("default index", _location(url, anchor)) for url in filter(None, [inputs.index_url]))
    yield from (("find-links", _location(url, anchor)) for url in inputs.find_links)
    yield from (("bound", name, _location(url, anchor)) for name, url in inputs.package_indexes.items())
    for field in ("exclusions", "only_binary", "no_binary"):
        yield from ((field, name) for name in getattr(inputs, field))
    for field in ("no_index", "pre", "exclude_newer", "python_version"):
        yield from ((field, value) for value in filter(None, [getattr(inputs, field)]))
    yield from (("python", clause) for clause in _clauses(inputs.requires_python))
    for name, specifier, requires_dist, extras, python in inputs.declared_metadata:
        yield "metadata", name, specifier, sorted(requires_dist), sorted(extras), python


def _demand(demand: Demand, anchor: Path) -> Fact:
    direct = demand.direct and demand.direct._replace(location=_location(demand.direct.location, anchor))
    hashes = sorted({*demand.hashes})
    return demand.name, _clauses(demand.specifier), sorted(demand.extras), plain_marker(demand.marker), direct, hashes


def _clauses(specifier: str) -> list[str]:
    return sorted({*filter(None, specifier.split(","))})


def _location(location: str, anchor: Path) -> str:
    if is_url(location):
        return without_credentials(location).rstrip("/")
    return relative_path(location, anchor)


def _project(demand: Demand, anchor: Path) -> list[Fact]:
    folder = Path(demand.direct.location, demand.direct.subdirectory or "") if demand.direct else Path()
    declared = read_project(folder)
    try:
        if declared.dependencies is None:
            raise NotDeclaredError
        demands = spelled_out(declared.dependencies, declared, folder, demand.extras)
        return [(declared.name, declared.python_range), *(_demand(found, anchor) for found, _ in demands)]
    except NotDeclaredError:
        return list(_build_inputs(folder))


def _build_inputs(folder: Path) -> Iterator[Fact]:
    """Yield the code that computes a project's requirements and the files that it mentions, in their place."""
    document = read_pyproject(folder)
    for keys in (("project", "dependencies"), ("project", "optional-dependencies"), ("tool", "poetry")):
        yield keys, json.dumps(document.get(*keys).value, sort_keys=True, default=str)
    texts = {name: read_text(folder / name) for name in PROJECT_FILES if has_file(folder, name)}
    mentioned = {name for text in texts.values() for name in re.findall(r"(?<![\w./-])[\w./-]+\.(?:txt|in)\b", text)}
    lists = [path for name in mentioned for path in (name, f"requirements/{name}") if has_file(folder, path)]
    texts.pop("pyproject.toml", None)
    for name, text in (texts | {name: read_text(folder / name) for name in lists}).items():
        for line in text.split("\n"):
            if content := re.split(r"(?:^|\s)#", line, maxsplit=1)[0].strip():
                yield name, without_credentials(content)
