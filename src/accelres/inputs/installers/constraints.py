"""Add the constraints of uv's and pip's settings to what the inputs ask for."""

from collections.abc import Iterator
from pathlib import Path

from accelres.environment.state import is_guard_file
from accelres.inputs.installers.indexes import literal
from accelres.inputs.installers.terms import Terms
from accelres.inputs.lines import Line, parse_line
from accelres.inputs.locations import path_of, requirement_url
from accelres.inputs.reading import read_inputs
from accelres.knowledge.vocabulary import in_family
from accelres.model.demand import Demand, Inputs
from accelres.model.errors import InputError


def with_constraints(inputs: Inputs, terms: Terms, *, binds_torch: bool = True) -> Inputs:
    """Return the inputs with those constraints. The guard's are left out, since they only describe an environment."""
    found = [*_of_files(terms, "constraint"), *_of_lists(terms, "constraint-dependencies")]
    kept = (demand for demand in found if binds_torch or not in_family(demand.name))
    return inputs._replace(constraints=tuple(dict.fromkeys((*inputs.constraints, *kept)))) if found else inputs


def configured_build_constraints(terms: Terms) -> list[Demand]:
    """Return the constraints on the tools of a build. Its torch is always the locked one."""
    found = (*_of_files(terms, "build-constraint"), *_of_lists(terms, "build-constraint-dependencies"))
    return [demand for demand in found if not in_family(demand.name)]


def _of_files(terms: Terms, key: str) -> Iterator[Demand]:
    for node in terms.of_user.nodes(key):
        files = [str(path_of(file)) if file.startswith("file:") else file for file in node.texts()]
        try:
            yield from read_inputs((), constraints=[file for file in files if not is_guard_file(file)]).constraints
        except InputError as error:
            hint = f"{error.hint}; `{node.name}` in {node.file} names that file"
            raise InputError(error.message, hint, error.place) from None


def _of_lists(terms: Terms, key: str) -> Iterator[Demand]:
    for entry in (entry for node in terms.nodes(key) for entry in node.entries()):
        line = entry.get("requirement") if isinstance(entry.value, dict) else entry
        if line.exists:
            yield parse_line(Line(literal(line.text()), line.place), (Path(line.file).parent,))


def demand_line(demand: Demand) -> str:
    """Write a demand as a line of a constraints file."""
    wanted = f"{demand.name} @ {requirement_url(demand.direct)}" if demand.direct else demand.name + demand.specifier
    return f"{wanted} ; {demand.marker}" if demand.marker else wanted
