"""Which CUDA and ROCm versions a target's driver can run."""

import re
from typing import Any, Literal

from accelres.knowledge.database import Knowledge
from accelres.knowledge.tables import Numbers, dotted, numbers
from accelres.model.build import Backend
from accelres.model.target import Platform, Target

Support = Literal["native", "minor", "no"]

_BRANCH_STEP = 5


def cuda_facts(knowledge: Knowledge, topic: str) -> Any:
    return knowledge.tables.load("drivers.json")["cuda"][topic]


def rocm_facts(knowledge: Knowledge, topic: str) -> Any:
    return knowledge.tables.load("drivers.json")["rocm"][topic]


def driver_supports(knowledge: Knowledge, cuda: Numbers, target: Target) -> Support:
    """Say how far the driver supports a CUDA version. With `minor`, kernels run but PTX cannot be compiled."""
    cuda = (*cuda, 0)[:2]
    answers = [_by_driver(knowledge, cuda, target)]
    if target.cuda_compat and compat_obstacle(knowledge, target) is None:
        answers.append(_by_version(cuda, numbers(target.cuda_compat)))
    return "native" if "native" in answers else "minor" if "minor" in answers else "no"


def compat_obstacle(knowledge: Knowledge, target: Target) -> str | None:
    """Return why the target's forward-compatibility package cannot be used, or None if it can."""
    facts = cuda_facts(knowledge, "compat")
    if target.platform.system == "windows":
        return "cuda-compat is for Linux only"
    if any(re.search(facts["consumer_gpus"], gpu.name or "") for gpu in target.gpus):
        return "cuda-compat does not work on consumer GPUs"
    oldest = facts["oldest_driver"].get(dotted(numbers(target.cuda_compat or "")[:1]))
    if oldest and target.driver and not target.jetpack and not _at_least(target.driver, oldest):
        return f"cuda-compat {target.cuda_compat} needs driver {oldest}"
    return None


def driver_need(knowledge: Knowledge, cuda: Numbers, target: Target) -> str:
    """Say what it would take to run this CUDA major, in words that complete "needs ..."."""
    if target.jetpack:
        return f"a JetPack with CUDA {cuda[0]}"
    minimum = cuda_facts(knowledge, "minimum")[_numbering(target)].get(str(cuda[0]))
    need = f"driver {minimum} or newer" if minimum else f"a driver for CUDA {cuda[0]}"
    obstacle = compat_obstacle(knowledge, target) if target.cuda_compat else None
    return f"{need} ({obstacle})" if obstacle else need


def minimum_driver(knowledge: Knowledge, backend: Backend, platform: Platform) -> str | None:
    """Return the oldest NVIDIA driver on which a backend starts."""
    if backend.family != "cuda":
        return None
    table: dict[str, str] = cuda_facts(knowledge, "minimum")["windows" if platform.system == "windows" else "linux"]
    return table.get(str(backend.version[0]))


def native_driver(knowledge: Knowledge, cuda: Numbers, target: Target) -> str | None:
    """Return the oldest driver that supports a CUDA version in full, numbered like the target's."""
    tables = cuda_facts(knowledge, "native")
    on_linux: str | None = tables["linux"].get(dotted(cuda[:2]))
    if on_linux is None or _numbering(target) == "linux":
        return on_linux
    return str(tables["windows"].get(dotted(cuda[:2]), numbers(on_linux)[0]))


def is_new_driver(knowledge: Knowledge, driver: str) -> bool:
    """Whether a driver is of a later branch than any in the tables."""
    newest = max(numbers(each)[0] for each in cuda_facts(knowledge, "native")["linux"].values())
    return numbers(driver)[0] >= newest + _BRANCH_STEP


def jetpack_with_driver(knowledge: Knowledge, driver: str) -> str:
    return str(_row_for(numbers(driver), cuda_facts(knowledge, "jetpack_drivers")["jetpack"]))


def jetpack_with_cuda(knowledge: Knowledge, cuda: str) -> str:
    """Return the newest JetPack whose own CUDA is not later than this one."""
    by_cuda = {own: jetpack for jetpack, own in cuda_facts(knowledge, "jetpack")["cuda"].items()}
    return str(_row_for(numbers(cuda), by_cuda))


def cuda_of_jetpack(knowledge: Knowledge, jetpack: str) -> str:
    return str(_row_for((*numbers(jetpack), 0), cuda_facts(knowledge, "jetpack")["cuda"]))


def jetson_torch_advice(knowledge: Knowledge, target: Target) -> str:
    """Say where a Jetson's torch comes from, and how to lock around it."""
    sources = cuda_facts(knowledge, "jetson_torch")
    community = sources["community"].get(dotted(numbers(target.jetpack or "")[:2]))
    where = f"NVIDIA ({sources['nvidia']})" + (f" or Jetson AI Lab ({community})" if community else "")
    subject = f"JetPack {target.jetpack}" if target.jetpack else "a Jetson"
    return f"the torch for {subject} comes from {where}: install it, and lock around it with --keep-torch"


def rocm_range(knowledge: Knowledge, target: Target) -> tuple[Numbers, Numbers] | None:
    """Return the oldest and newest ROCm that the driver runs, or None if any will do. The newest may be empty."""
    if not target.rocm:
        return None
    oldest, newest = _row_for(numbers(target.rocm)[:2], rocm_facts(knowledge, "driver")["runs"])
    return numbers(oldest), numbers(newest)


def _by_driver(knowledge: Knowledge, cuda: Numbers, target: Target) -> Support:
    if target.jetpack:
        return _by_version(cuda, numbers(cuda_of_jetpack(knowledge, target.jetpack)))
    if not target.driver:
        return "native"
    if target.driver_cuda:
        return _by_version(cuda, numbers(target.driver_cuda))
    minimums = cuda_facts(knowledge, "minimum")[_numbering(target)]
    minimum = minimums.get(str(cuda[0]))
    if _is_native(knowledge, cuda, target.driver, target):
        return "native"
    return "minor" if minimum and _at_least(target.driver, minimum) else "no"


def _is_native(knowledge: Knowledge, cuda: Numbers, driver: str, target: Target) -> bool:
    if native := native_driver(knowledge, cuda, target):
        return _at_least(driver, native)
    table = cuda_facts(knowledge, "native")["linux"]
    earlier = [version for version in table if numbers(version) < cuda]
    if earlier:
        # A toolkit that is not listed came with a later driver branch than the one before it.
        return numbers(driver)[0] >= numbers(table[earlier[-1]])[0] + _BRANCH_STEP
    oldest = next(iter(table))
    return cuda[0] < numbers(oldest)[0] or _at_least(driver, table[oldest])


def _by_version(cuda: Numbers, supported: Numbers) -> Support:
    if cuda <= (*supported, 0)[:2]:
        return "native"
    return "minor" if cuda[:1] == supported[:1] else "no"


def _numbering(target: Target) -> str:
    """Tell which system's driver numbers apply.

    WSL shows the Windows driver, whose numbers have two parts and mostly fall between Linux's branches.
    """
    parts = numbers(target.driver or "")
    from_windows = len(parts) == 2 and parts[0] % _BRANCH_STEP != 0
    return "windows" if from_windows or target.platform.system == "windows" else "linux"


def _at_least(driver: str, needed: str) -> bool:
    """Whether a driver is new enough. A bare branch such as `570` stands for its newest driver."""
    have = numbers(driver)
    return have >= numbers(needed)[: len(have)]


def _row_for(version: Numbers, table: dict[str, Any]) -> Any:
    """Return the row of the newest key that is not later than the version, or else the first row."""
    return table[next((key for key in reversed(table) if numbers(key) <= version), next(iter(table)))]
