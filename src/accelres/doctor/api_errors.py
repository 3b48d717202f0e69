"""Explain a missing module, attribute or keyword of torch, torchvision or JAX from its API history."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from accelres.doctor.case import Case
from accelres.doctor.missing import UNEXPECTED_KEYWORD
from accelres.doctor.paste import Paste
from accelres.knowledge.api_history import PACKAGES, ApiHistory
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH
from accelres.model.finding import Finding, VersionChange
from accelres.support.versions import matches

RULE = "torch-api"
DISTRIBUTED = "torch.distributed."
"""Some builds of every release lack the names that begin so."""
_MODULE = rf"((?:{'|'.join(PACKAGES)})(?:\.\w+)*)"
_FULL_NAMES = (
    rf"No module named '{_MODULE}\.(\w+)'",
    rf"(?<!initialized )module '{_MODULE}' has no attribute '(\w+)'",
)
_IMPORTED_NAME = rf"cannot import name '(\w+)' from '{_MODULE}'"
_CLASS_ATTRIBUTE = r"(?:'([A-Z]\w*)' object|type object '([A-Z]\w*)') has no attribute '(\w+)'"
# torch.load hands the keywords that it does not know to pickle.
_LOAD_KEYWORD = r"'(\w+)' is an invalid keyword argument for Unpickler\(\)"
# JAX's errors state its history: https://github.com/brentyi/jaxls/issues/40
_REMOVED_FROM_JAX = r"Error: `?(jax\.[\w.]*\w)[^\n]{0,200}? removed in (?:JAX|jax) v?(\d+\.\d+(?:\.\d+)?)"
_USUAL_ALIASES = {"FSDP": "FullyShardedDataParallel", "DDP": "DistributedDataParallel"}


class _Use(NamedTuple):
    dotted: str
    keyword: str | None = None

    @property
    def package(self) -> str:
        return self.dotted.partition(".")[0]

    def __str__(self) -> str:
        return f"{self.dotted.removesuffix('.__init__')}({self.keyword}=...)" if self.keyword else self.dotted


def api_findings(paste: Paste, case: Case) -> Iterator[Finding]:
    named = [(f"{match[1]}.{match[2]}", line) for pattern in _FULL_NAMES for match, line in paste.messages(pattern)]
    named += [(f"{match[2]}.{match[1]}", line) for match, line in paste.messages(_IMPORTED_NAME)]
    for dotted, line in named:
        use = _Use(dotted)
        finding, is_module = _explain(use, case), case.knowledge.api(use.package).is_module(dotted)
        if is_module and finding.severity == "error" and not finding.change and "attribute" in paste.lines[line - 1]:
            finding = finding._replace(
                cause=f"{use} is a module that the code uses without importing it; {finding.cause}"
            )
        yield finding._replace(place=paste.place(line))
    for match, line in paste.messages(_REMOVED_FROM_JAX):
        change = VersionChange("jax", f"<{match[2]}")
        fix = f"use {change}, or a newer release of the code that uses it"
        yield Finding("jax-removed", "error", f"{match[1]} went in jax {match[2]}", fix, paste.place(line), change)
    for use, line in _partly_named(paste, case.knowledge):
        version = case.stack.pins.get(use.package)
        if version is None or not matches(_certain_range(case.knowledge.api(use.package), use), version):
            yield _explain(use, case)._replace(place=paste.place(line))


def _partly_named(paste: Paste, knowledge: Knowledge) -> Iterator[tuple[_Use, int]]:
    """Yield the uses in errors that name a class or a function without its module.

    Such an error counts only if the class or function of that name in torch gained or lost the same name.
    """
    for match, line in paste.messages(_CLASS_ATTRIBUTE):
        if use := _changed(knowledge, f"{match[1] or match[2]}.{match[3]}", None):
            yield use, line
    for match, line in paste.messages(UNEXPECTED_KEYWORD):
        # Markdown turns `__init__` into a bold `init`.
        callee = re.sub(r"(?:^|(?<=\.))\**init\**$", "__init__", match[1])
        source = paste.call_before(line)
        if callee == "__init__":
            suffixes = [f"{_USUAL_ALIASES.get(name, name)}.__init__" for name in paste.classes_called_before(line)]
        else:
            # Before Python 3.10, a method's error omits its class, which is most often `torch.nn.Module`.
            suffixes = [callee, *([f"Module.{callee}"] if f".{callee}(" in source else [])]
        use = next(filter(None, (_changed(knowledge, suffix, match[2]) for suffix in suffixes)), None)
        if use and not _called_on_another_library(use, source):
            yield use, line
    for match, line in paste.messages(_LOAD_KEYWORD):
        if knowledge.api(TORCH).certain("torch.load", match[1]):
            yield _Use("torch.load", match[1]), line


def _changed(knowledge: Knowledge, suffix: str, keyword: str | None) -> _Use | None:
    """Find the name that ends in `suffix` and that only some releases have."""
    for history in map(knowledge.api, PACKAGES):
        for dotted in history.find(suffix):
            # A compiled class may have any attribute, so only its stubs show that it gained one.
            having = (not keyword and history.certain(dotted)) or history.available(dotted, keyword)
            owner = history.available(dotted if keyword else dotted.rpartition(".")[0])
            if having and set(owner or ()) - set(having):
                return _Use(dotted, keyword)
    return None


def _certain_range(history: ApiHistory, use: _Use) -> str:
    certain = history.certain(*use)
    return history.range_of(certain) if certain else history.specifier(*use) or ""


def _called_on_another_library(use: _Use, source: str) -> bool:
    """Tell whether the source calls another library's function of that name, such as `np.load` for `torch.load`.

    The receiver of a method, or a short alias such as `F`, is no evidence either way.
    """
    *path, name = use.dotted.removesuffix(".__init__").split(".")
    qualifier = re.search(rf"\b([a-z]\w+)\.{name}\(", source)
    is_method = path[-1][0].isupper()
    return bool(qualifier and not is_method and not any(part.startswith(qualifier[1]) for part in path))


def _explain(use: _Use, case: Case) -> Finding:
    history, package = case.knowledge.api(use.package), use.package
    specifier, version = history.specifier(*use), case.stack.pins.get(package)
    span = f"from {history.releases[0]} to {history.releases[-1]}"
    if specifier is None:
        cause = f"no {package} {span} is known to have {use}, so no version change is known to help"
        fix = f"check the spelling; the code may also be for an older {package}, or need a plug-in that adds the name"
        return Finding(RULE, "note", cause, fix)
    # Compiled code and `**kwargs` hide what a release lacks, so every release seems to have the name.
    if not specifier and not history.certain(*use):
        cause = f"whether {package} has {use} depends on the build, which its API history does not record"
        return Finding(RULE, "note", cause, "run `accelres doctor` in that environment to check the build")
    verb, specifier = ("needs", specifier) if specifier else ("is known only in", _certain_range(history, use))
    if version is None and not specifier:
        cause = f"every {package} {span} has {use}{_in_which_builds(use)}"
        return Finding(
            RULE, "error", cause, _how_else_it_goes_missing(history, use, f"if {package} is older, upgrade it; else ")
        )
    floor = _safe_floor(history, use, specifier, version)
    advised = ",".join([f">={floor}", *re.findall(r"[<!][^,]+", specifier)]) if floor else specifier
    change = VersionChange(package, advised)
    if version and matches(advised, version):
        if re.search(r"a\d+\+|\.dev\d", version) and floor and matches(f"<={floor}", version):
            cause = f"{use} came with {package}{advised}, and {version} is a snapshot from before that release"
            return Finding(RULE, "error", cause, f"use {change}", change=change)
        cause = f"{package} {version} has {use}{_in_which_builds(use)}"
        return Finding(RULE, "error", cause, _how_else_it_goes_missing(history, use, ""))
    if advised == specifier or (version and matches(specifier, version)) or not specifier:
        cause = f"{use} {verb if specifier else 'needs'} {package}{advised}"
    else:
        cause = f"{use} needs {package}{specifier} at the least, and is certain to be there only from {floor}"
    cause += f", and {package} is {version}" if version else ""
    return Finding(RULE, "error", cause, "\n".join([f"use {change}", *_obstacles(use, advised, case)]), change=change)


def _in_which_builds(use: _Use) -> str:
    if use.dotted.startswith(DISTRIBUTED):
        return ", except in builds without distributed support"
    return ", so no version change will help"


def _safe_floor(history: ApiHistory, use: _Use, specifier: str, version: str | None) -> str | None:
    """Return the release at which the advised range starts, preferring one that is certain to have the name."""
    below_the_table = version is not None and not matches(f">={history.releases[0]}", version)
    if ">=" not in specifier:
        return history.releases[0] if below_the_table else None
    available, certain = history.available(*use) or (), history.certain(*use)
    return (certain or available)[0]


def _how_else_it_goes_missing(history: ApiHistory, use: _Use, opening: str) -> str:
    first = f"write `import {use.dotted}`, and " if history.is_module(use.dotted) else ""
    if use.dotted.startswith(DISTRIBUTED):
        first += "if torch.distributed.is_available() is False, take a build that has it; otherwise "
    return (
        f"{opening}{first}look for a {use.package}.py or a {use.package} folder of your own, another environment, "
        f"or a half-removed install: `python -c 'import {use.package}; print({use.package}.__file__)'` shows which"
    )


def _obstacles(use: _Use, specifier: str, case: Case) -> Iterator[str]:
    """Describe the installed packages that were built for no torch in the range."""
    if use.package != TORCH:
        return
    table = case.knowledge.companions
    wanted = [one for one in case.knowledge.api(TORCH).releases if matches(specifier, one)]
    for name in table.names:
        version = case.stack.pins.get(name)
        companion = table.lookup(name, version, None) if version and "+git" not in version else None
        if companion and not any(matches(companion.torch, torch) for torch in wanted):
            fitting = {one for torch in wanted for one in table.built_for(name, torch)}
            ordered = [one for one in table.versions(name) if one in fitting]
            way = f"{name} {ordered[0]} is the first that fits" if ordered else f"no {name} fits, so drop it"
            yield f"{name} {version} holds torch{companion.torch}; {way}"
