"""Leave out of a profile without a GPU the packages that cannot be built there."""

from accelres.inputs.evaluate import applies
from accelres.knowledge.database import Knowledge
from accelres.model.demand import Demand, Inputs
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.target import Target


def without_gpu_builds(inputs: Inputs, target: Target, knowledge: Knowledge, previous: Lock | None) -> Inputs:
    """Return the inputs that the target can have. A package that its lock holds already stays."""
    if target.vendor in ("nvidia", "amd"):
        return inputs

    def needs_gpu(demand: Demand) -> bool:
        compiled = None if demand.direct else knowledge.compiled(demand.name)
        return bool(compiled and compiled.needs_gpu and applies(demand.marker, target))

    held = previous.pins if previous else {}
    names = sorted({demand.name for demand in inputs.requirements if demand.name not in held and needs_gpu(demand)})
    if not names:
        return inputs
    cause = f"left {', '.join(names)} out of the profiles with no CUDA or ROCm toolkit to build with"
    return inputs._replace(
        requirements=tuple(demand for demand in inputs.requirements if demand.name not in names),
        left_out=tuple(names),
        findings=(*inputs.findings, Finding("needs-gpu", "note", cause)),
    )
