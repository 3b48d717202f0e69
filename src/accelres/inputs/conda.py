"""conda's `environment.yml`: its `pip:` list, and what its conda packages mean for a lock."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

from accelres.inputs.alternatives import enclosing_range, python_range
from accelres.inputs.collector import Collector, Role
from accelres.inputs.conda_names import PYPI_NAMES, is_native
from accelres.inputs.declared import checked_range
from accelres.inputs.lines import Line, logical_lines
from accelres.inputs.requirements import RequirementsReader
from accelres.inputs.torch_hints import cuda_backend
from accelres.knowledge.vocabulary import TORCH, releases_built_for
from accelres.model.build import CPU, Backend
from accelres.model.demand import BackendHint, Demand
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.text import reject_merge_markers
from accelres.support.versions import matches

_FOLLOW_TORCH = ("torchvision", "torchaudio", "torchtext", "xformers")
_CUDA_PACKAGES = ("pytorch-cuda", "cudatoolkit", "cuda-version")
_MATCH_SPEC = re.compile(r"(?:(.*)::)?([\w.-]+) ?(={0,2}) ?([^\s=\[]*(?:(?<=[<>!~])=[^\s=\[]*)*)[ =]?(.*)")
_NAMES_SHOWN = 8
_SELECTORS = {
    "sel(linux)": "sys_platform == 'linux'",
    "sel(osx)": "sys_platform == 'darwin'",
    "sel(win)": "sys_platform == 'win32'",
    "sel(unix)": "sys_platform != 'win32'",
}
# A comment in a legacy encoding decodes to these, which YAML forbids or takes for line ends.
_CONTROLS = re.compile(r"[\x7f-\x9f\u2028\u2029]")


class _Spec(NamedTuple):
    name: str
    operator: str
    version: str
    build: str
    place: Place
    channel: str
    marker: str | None = None


def read_environment(file: str, collector: Collector) -> None:
    specs: list[_Spec] = []
    reader = RequirementsReader(collector)
    sections = _sections(collector.read(file), file)
    _report_settings(sections, file, collector)
    earlier = len(collector.demands["requirement"])
    for entry in dict.fromkeys(_entries(sections["dependencies"], file)):
        if entry.value == "":
            continue
        if not isinstance(entry, yaml.MappingNode):
            specs.append(_spec(_line(entry, file)))
            continue
        for key, value in entry.value:
            name, place = _line(key, file)
            if name.lower() == "pip":
                # conda runs pip in the folder of the environment file.
                reader.read_lines(_pip_lines(value, file), (Path(file).parent, collector.root))
            elif system := _SELECTORS.get(name):
                specs.append(_spec(_line(value, file))._replace(marker=system))
            else:
                raise InputError(f"`{name[:80]}:` is not a conda package", "only `pip:` takes a list", place)
    channels = sections.get("channels")
    named = [str(node.value) for node in channels.value] if isinstance(channels, yaml.SequenceNode) else []
    _CondaPackages(specs, named, collector.demands["requirement"][earlier:], collector).add()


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
    text = re.sub(r"""\[version=["']?([^"'\]]*)["']?\]$""", r" \1", text)
    match = _MATCH_SPEC.fullmatch(text) if len(text) < 1000 else None
    if not match:
        raise InputError(f"`{text[:80]}` is not a conda package", "write name or name=version", line.place)
    return _Spec(re.sub(r"(?<=.)[_.]", "-", match[2]), match[3], match[4], match[5], line.place, match[1] or "")


class _CondaPackages:
    """Translates conda's packages. A known Python package becomes a requirement, and any other a constraint."""

    def __init__(self, specs: list[_Spec], channels: list[str], pips: Sequence[Demand], collector: Collector) -> None:
        self._specs, self._channels, self._collector = specs, channels, collector
        # pip runs after conda, and replaces conda's copy of whatever it is given a version for.
        self._replaced = {demand.name for demand in pips if demand.specifier or demand.direct}
        if any(demand.name.startswith("opencv-") for demand in pips):
            self._replaced.add(PYPI_NAMES["opencv"])
        torches = (spec for spec in specs if PYPI_NAMES.get(spec.name) == TORCH and TORCH not in self._replaced)
        self._torch = next(torches, None)

    def add(self) -> None:
        self._add_backend()
        left = [spec for spec in self._specs if not self._take(spec)]
        if left:
            names = list(dict.fromkeys(spec.name for spec in sorted(left, key=lambda spec: is_native(spec.name))))
            more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
            cause = f"left to conda: {', '.join(names[:_NAMES_SHOWN])}{more}"
            fix = None if is_native(names[0]) else "to lock one that PyPI has, move it to the `pip:` list"
            self._collector.report(left[0].place, cause, fix, "note")

    def _take(self, spec: _Spec) -> bool:
        """Add what the package means for the lock, and return whether the lock takes care of it."""
        if spec.name == "python":
            self._add_python(spec)
        elif name := PYPI_NAMES.get(spec.name):
            self._add(name, spec, "requirement")
        elif spec.name not in ("pip", "cpuonly", *_CUDA_PACKAGES):
            if not is_native(spec.name) and re.fullmatch(r"[\d.*,|<>=!]+", spec.version):
                self._add(spec.name, spec, "constraint")
            return False
        return True

    def _add_python(self, spec: _Spec) -> None:
        if exact := re.fullmatch(r"(3\.\d{1,2}(?:\.\d{1,3})?)(?:\.?\*)?", spec.version):
            self._collector.python_version = exact[1]
        else:
            first, *others = _alternatives(spec)
            self._collector.requires_python.append(python_range([first, *others]) if others else first)

    def _add(self, name: str, spec: _Spec, role: Role) -> None:
        if name in self._replaced:
            return
        follows_torch = name in _FOLLOW_TORCH and (TORCH in self._replaced or self._is_rebuilt(spec))
        first, *others = [""] if follows_torch else _alternatives(spec)
        demand = Demand(name, enclosing_range([first, *others]) if others else first, spec.place, marker=spec.marker)
        self._collector.add(demand, role)
        if others and first and all(others):
            self._collector.add(demand._replace(specifier=" || ".join([first, *others])), "constraint")

    def _is_rebuilt(self, spec: _Spec) -> bool:
        """Whether another channel than PyTorch's built it. Those pair versions with torch differently from PyPI."""
        channels = [spec.channel] if spec.channel else self._channels
        is_torchs = not channels or any("pytorch" in channel or "xformers" in channel for channel in channels)
        return bool(self._torch and self._torch.version) and not is_torchs

    def _add_backend(self) -> None:
        """Take the backend from conda's CUDA packages. If pip installs torch, the toolkit is only a compiler."""
        by_name, torch = {spec.name: spec for spec in self._specs}, self._torch
        if TORCH in self._replaced:
            return
        if cpu := by_name.get("cpuonly") or by_name.get("pytorch-cpu") or (torch and "cpu" in torch.build and torch):
            self._collector.hints.stated.append(BackendHint(CPU, cpu.place))
        elif torch and "pytorch-cuda" not in by_name and (built := re.search(r"cu(?:da)?(\d\d\.?\d)", torch.build)):
            self._add_cuda(cuda_backend(built[1]), torch.place)
        else:
            toolkits = (by_name[name] for name in _CUDA_PACKAGES[: None if torch else 1] if name in by_name)
            if (spec := next(toolkits, None)) and (cuda := re.match(r"\d\d(\.\d)?", spec.version)):
                # conda-forge's `cuda-version` admits a torch built with any minor version of that CUDA.
                self._add_cuda(cuda_backend(cuda[0][:2] if spec.name == "cuda-version" else cuda[0]), spec.place)

    def _add_cuda(self, backend: Backend, place: Place) -> None:
        """Ask for a CUDA backend. If this torch had no wheel for it, any build of the same CUDA major will do."""
        wanted = " || ".join(_alternatives(self._torch)) if self._torch else ""
        has_wheel = any(matches(wanted, release) for release in releases_built_for(backend))
        self._collector.hints.stated.append(BackendHint(backend if has_wheel else backend.without_minor(), place))


def _alternatives(spec: _Spec) -> list[str]:
    """Return a standard range for each side of a `|`. In conda `=2.1` means 2.1.*, and `==2.1` exactly that."""
    # PyPI's opencv-python adds a fourth number to OpenCV's three.
    whole = 3 if "opencv" in spec.name else 2
    alternatives = []
    for alternative in spec.version.split("|"):
        clauses = []
        for clause in filter(None, alternative.split(",")):
            version = clause.rstrip("*").rstrip(".")
            is_prefix = version.count(".") < whole and (whole == 3 or (spec.operator == "=" and not spec.build))
            if not clause[0].isdigit():
                clauses.append(clause if version else "")
            else:
                clauses.append(f"=={version}.*" if clause.endswith("*") or is_prefix else f"=={version}")
        alternatives.append(checked_range(Line(",".join(filter(None, clauses)), spec.place)))
    return alternatives
