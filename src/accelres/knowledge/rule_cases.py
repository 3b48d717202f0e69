"""Each rule carries its own test: stacks that trip it, neighbours that do not, and the errors that it explains."""

from collections.abc import Iterator

from packaging.utils import canonicalize_name

from accelres.knowledge.constraints import is_broken, is_missing
from accelres.knowledge.database import Entry, Knowledge
from accelres.knowledge.findings import Stack, rule_findings
from accelres.knowledge.rule_format import KINDS
from accelres.knowledge.signatures import explain_text
from accelres.model.build import Backend, Build, backend_named
from accelres.model.cause import Bound
from accelres.model.errors import InputError
from accelres.model.target import Platform, Target
from accelres.support.versions import parse_version

_OPTIONS = ("--torch-backend", "--feature", "--cuda-toolkit", "--python-platform", "--python-version")


def read_case(case: str) -> Stack:
    """Read a line of pins and options, such as `torch==2.2.2 numpy==2.0.0 --torch-backend=rocm6.0`."""
    pins, options = {}, {}
    for word in case.split():
        name, _, version = word.partition("==")
        option, _, value = word.partition("=")
        if option in _OPTIONS and value:
            options[option] = value
        elif parse_version(version):
            pins[str(canonicalize_name(name))] = version
        else:
            raise InputError(f"{word!r} is neither name==version nor OPTION=value with one of {', '.join(_OPTIONS)}")
    backend, python = options.get("--torch-backend"), options.get("--python-version", "3.11")
    if backend and not backend_named(backend):
        raise InputError(f"unknown backend {backend!r}")
    if not python.replace(".", "").isdecimal() or not parse_version(python):
        raise InputError(f"{python!r} is not a Python version")
    platform = Platform.parse(options.get("--python-platform", "linux"))
    return Stack(
        pins,
        Build(pins.get("torch", ""), Backend.parse(backend), "index") if backend else None,
        Target(python, platform, cuda_toolkit=options.get("--cuda-toolkit")),
        tuple(filter(None, [options.get("--feature")])),
        is_complete=True,
    )


def missing_proof(entry: Entry) -> list[str]:
    """Return the keys that a finished rule must have and this one lacks."""
    wanted = ["evidence"]
    ranged = {"feature": "torch", "advisory": "when"}.get(entry["kind"], "id") in entry
    if "trips" in KINDS[entry["kind"]][1] and ranged and entry.get("needs-toolkit", True):
        wanted += ["trips", "passes"]
    if "signature" in entry:
        wanted.append("example")
    return [key for key in wanted if not entry.get(key)]


def failed_cases(knowledge: Knowledge, entry: Entry) -> Iterator[str]:
    """Describe each way in which the rule behaves otherwise than its own cases say."""
    rule = entry["id"]
    tripping = []
    for key in ("trips", "passes"):
        for case in entry.get(key, ()):
            try:
                stack = read_case(case)
                tripped = any(finding.rule == rule for finding in rule_findings(knowledge, stack))
            except InputError as error:
                yield f"`{key}` case {case!r}: {error.message}"
                continue
            if tripped != (key == "trips"):
                yield f"`{key}` case {case!r} {'trips' if tripped else 'does not trip'} the rule"
            if tripped:
                tripping.append(stack)
    steps = [bound for bound in knowledge.bounds if bound.id == rule]
    for step in steps if tripping else ():
        if not any(_reaches(stack, step) for stack in tripping):
            yield f"no `trips` case reaches the step that needs {step.package}{step.needs}"
    for example in entry.get("example", ()):
        if rule not in (finding.rule for finding in explain_text(knowledge, example)):
            yield f"`signature` does not explain the example {example!r}"


def _reaches(stack: Stack, step: Bound) -> bool:
    return is_broken(step._replace(backends=()), stack.pins, None) or (step.adds and is_missing(step, stack.pins))
