"""The CUDA runtime, which torch and the other GPU packages share."""

from collections.abc import Iterable

from accelres.accelerators.cuda.runtime import CudaRuntime
from accelres.knowledge.vocabulary import is_gpu_package
from accelres.resolve.framework import Runtime
from accelres.resolve.universe import Universe


def cuda_runtime(universe: Universe, names: Iterable[str]) -> Runtime | None:
    """Returns the runtime if a GPU package outside torch's family is named."""
    if not (universe.problem.knowledge.enabled and any(map(is_gpu_package, names))):
        return None
    return CudaRuntime(universe)
