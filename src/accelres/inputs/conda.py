"""conda's `environment.yml`: its `pip:` list, and the conda packages that decide torch and Python."""

import re
from pathlib import Path
from typing import NamedTuple

import yaml

from accelres.inputs.collector import Collector
from accelres.inputs.declared import checked_range
from accelres.inputs.lines import Line, logical_lines
from accelres.inputs.requirements import RequirementsReader
from accelres.inputs.torch_hints import cuda_backend
from accelres.model.build import CPU
from accelres.model.demand import BackendHint, Demand
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.text import reject_merge_markers

_PYPI_NAMES = {
    **dict.fromkeys(("pytorch", "pytorch-cpu", "pytorch-gpu", "torch"), "torch"),
    **{name: name for name in ("torchvision", "torchaudio", "torchtext", "xformers")},
}
_CUDA_PACKAGES = ("pytorch-cuda", "cudatoolkit", "cuda-version")
_MATCH_SPEC = re.compile(r"(?:.*::)?([\w.-]+) ?(={0,2}) ?([^\s=\[]*(?:(?<=[<>!~])=[^\s=\[]*)*)[ =]?(.*)")
_NAMES_SHOWN = 12
# A comment in a legacy encoding decodes to these, which YAML forbids or takes for line ends.
_CONTROLS = re.compile(r"[\x7f-\x9f\u2028\u2029]")


class _Spec(NamedTuple):
    name: str
    operator: str
    version: str
    build: str
    place: Place


def read_environment(file: str, collector: Collector) -> None:
    specs: dict[str, _Spec] = {}
    reader = RequirementsReader(collector)
    sections = _sections(collector.read(file), file)
    _report_settings(sections, file, collector)
    for entry in dict.fromkeys(_entries(sections["dependencies"], file)):
        if entry.value == "":
            continue
        if not isinstance(entry, yaml.MappingNode):
            spec = _spec(_line(entry, file))
            specs[spec.name] = spec
            continue
        for key, value in entry.value:
            if _line(key, file).text.lower() == "pip":
                # conda runs pip in the folder of the environment file.
                reader.read_lines(_pip_lines(value, file), (Path(file).parent, Path()))
            else:
                collector.report(_place(key, file), f"the entry `{_line(key, file).text}:` is left to conda")
    left = [spec for spec in specs.values() if not _take(spec, specs, collector)]
    if left:
        names = ", ".join(spec.name for spec in left[:_NAMES_SHOWN])
        more = f" and {len(left) - _NAMES_SHOWN} more" if len(left) > _NAMES_SHOWN else ""
        fix = "move those that PyPI has to the `pip:` list; otherwise the lock may replace conda's versions"
        collector.report(left[0].place, f"left to conda, and not locked: {names}{more}", fix)


def _sections(text: str, file: str) -> dict[str, yaml.Node]:
    reject_merge_markers(text, file)
    text = _CONTROLS.sub("?", text)
    try:
        # YAML forbids the tabs that editors leave at the ends of lines.
        root = yaml.compose("\n".join(line.rstrip() for line in text.split("\n")), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise InputError(f"not valid YAML: {problem}", "correct it", Place(file, mark and mark.line + 1)) from None
    sections: dict[str, yaml.Node] = {}
    for key, value in root.value if isinstance(root, yaml.MappingNode) else ():
        name, place = _line(key, file)
        if name.lower() == "pip":
            raise InputError("`pip:` is outside `dependencies:`", "indent it there, as `- pip:`", place)
        if name.lower() == "dependencies" and "dependencies" in sections:
            raise InputError("`dependencies:` appears twice", "join the two lists", place)
        sections[name.lower()] = value
    if "dependencies" not in sections:
        raise InputError("this is not a conda environment file", "it needs a `dependencies:` list", Place(file))
    return sections


def _report_settings(sections: dict[str, yaml.Node], file: str, collector: Collector) -> None:
    channels, variables = sections.get("channels"), sections.get("variables")
    named = [*(channels.value if isinstance(channels, yaml.SequenceNode) else ()), *sections["dependencies"].value]
    for node in named:
        if isinstance(node, yaml.ScalarNode) and (torchs := re.match(r"pytorch-(nightly|test)(::|$)", node.value)):
            cause = f"conda's channel pytorch-{torchs[1]} is not applied"
            collector.report(_place(node, file), cause, f"pass --torch-channel {torchs[1]}")
    for key, _ in variables.value if isinstance(variables, yaml.MappingNode) else ():
        name, place = _line(key, file)
        if name.startswith(("PIP_", "UV_")):
            collector.report(place, f"the variable {name} is not applied", "put the option in the `pip:` list")


def _entries(node: yaml.Node, file: str) -> list[yaml.Node]:
    if isinstance(node, yaml.SequenceNode) or node.value == "":
        return list(node.value)
    raise InputError("a list is expected here", "start each entry with `- `", _place(node, file))


def _pip_lines(node: yaml.Node, file: str) -> list[Line]:
    entries = [_line(entry, file) for entry in _entries(node, file)]
    return [Line(text, entry.place) for entry in entries for text, _ in logical_lines(entry.text, file)]


def _place(node: yaml.Node, file: str) -> Place:
    return Place(file, node.start_mark.line + 1)


def _line(node: yaml.Node, file: str) -> Line:
    if not isinstance(node, yaml.ScalarNode):
        raise InputError("one package is expected here", "check the indentation and quotes", _place(node, file))
    return Line(node.value, _place(node, file))


def _spec(line: Line) -> _Spec:
    text = re.sub(r"(?<=[<>,|]) | (?=[,|])|(?<=[<>!~]=) ", "", " ".join(line.text.lower().split()))
    if " - " in text:
        # YAML joins the lines of a list that is indented under a plain entry.
        fix = "end it with a colon, as in `- pip:`, or line up the entries below it"
        raise InputError(f"a list is indented under `{text.partition(' - ')[0][:80]}`", fix, line.place)
    match = _MATCH_SPEC.fullmatch(text) if len(text) < 1000 else None
    if not match:
        raise InputError(f"`{text[:80]}` is not a conda package", "write name or name=version", line.place)
    return _Spec(match[1], match[2], match[3], match[4], line.place)


def _take(spec: _Spec, specs: dict[str, _Spec], collector: Collector) -> bool:
    """Turn the conda package into what it means for the lock, if it means anything."""
    cuda = re.match(r"\d\d(\.\d)?", spec.version)
    if spec.name == "python":
        if exact := re.fullmatch(r"(3\.\d{1,2}(?:\.\d{1,3})?)(?:\.?\*)?", spec.version):
            collector.python_version = exact[1]
        else:
            collector.requires_python.append(_specifier(spec, collector))
    elif spec.name in _PYPI_NAMES:
        collector.add(Demand(_PYPI_NAMES[spec.name], _specifier(spec, collector), spec.place))
        built = re.search(r"cu(?:da)?(\d\d\.?\d)", spec.build)
        if spec.name == "pytorch-cpu" or "cpu" in spec.build:
            collector.hints.stated.append(BackendHint(CPU, spec.place))
        elif built and "pytorch-cuda" not in specs:
            collector.hints.stated.append(BackendHint(cuda_backend(built[1]), spec.place))
    elif spec.name == "cpuonly":
        collector.hints.stated.append(BackendHint(CPU, spec.place))
    elif cuda and spec.name in _CUDA_PACKAGES and spec.name == _deciding_cuda(specs):
        # conda-forge's `cuda-version` admits a torch built with any minor version of that CUDA.
        version = cuda[0][:2] if spec.name == "cuda-version" else cuda[0]
        collector.hints.stated.append(BackendHint(cuda_backend(version), spec.place))
    else:
        return spec.name == "pip"
    return True


def _deciding_cuda(specs: dict[str, _Spec]) -> str | None:
    """conda's toolkit chooses the build of conda's own torch; beside pip's torch it is just a compiler."""
    has_conda_torch = "cpuonly" not in specs and any(_PYPI_NAMES.get(name) == "torch" for name in specs)
    return next((name for name in _CUDA_PACKAGES[: None if has_conda_torch else 1] if name in specs), None)


def _specifier(spec: _Spec, collector: Collector) -> str:
    """In conda, `=2.1` means 2.1.*, and `==2.1` or a version with a build string means exactly that."""
    if "|" in spec.version or spec.build.startswith("["):
        collector.report(spec.place, f"the version of {spec.name} is not applied", "write one plain range")
        return ""
    clauses = []
    for clause in filter(None, spec.version.split(",")):
        version = clause.rstrip("*").rstrip(".")
        if not clause[0].isdigit():
            clauses.append(clause if version else "")
        elif clause.endswith("*") or (spec.operator == "=" and version.count(".") < 2 and not spec.build):
            clauses.append(f"=={version}.*")
        else:
            clauses.append(f"=={version}")
    return checked_range(Line(",".join(filter(None, clauses)), spec.place))
