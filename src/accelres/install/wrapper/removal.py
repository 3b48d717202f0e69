"""`accelres pip uninstall` and `accelres uv pip uninstall`, where they concern torch."""

from collections.abc import Collection

from accelres.index.opening import open_index
from accelres.inputs.settings import load_knowledge
from accelres.install.artifacts import Mirrors
from accelres.install.environment import Environment
from accelres.install.installer import InstallOptions
from accelres.install.libraries import installed_twins, overwritten_libraries, pinned_libraries
from accelres.install.plan import Plan
from accelres.install.transaction import InstallReport, Transaction
from accelres.knowledge.vocabulary import TORCH
from accelres.model.errors import RefusalError
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.support.names import some_of


def touches_torch(names: Collection[str], environment: Environment) -> bool:
    """Tell whether removing these would harm torch. A twin counts, since it shares files with torch's library."""
    return not (_needed(environment) | installed_twins(environment).keys()).isdisjoint(names)


def remove_packages(
    names: Collection[str], environment: Environment, settings: Settings, options: InstallOptions, progress: Progress
) -> InstallReport:
    installed, torch, interpreter = environment.packages, environment.torch, environment.interpreter
    going = sorted(installed.keys() & names)
    needed = sorted(_needed(environment).intersection(going))
    if needed and not settings.allow_torch_change:
        what = f"torch {torch}" if TORCH in needed else f"{some_of(needed)}, which torch {torch} needs"
        raise RefusalError(f"this would remove {what}", "add --allow-torch-change if you mean it")
    for library, twin in overwritten_libraries(environment).items():
        if twin in going and library not in going and TORCH not in going:
            hint = "`accelres pip install torch` removes it and repairs the library"
            raise RefusalError(f"the files of torch's {library} are now {twin}'s, and would go with it", hint)
    if foreign := [name for name in going if not environment.owns(installed[name])]:
        message = f"pip and uv did not install {some_of(foreign)} in {environment.prefix}"
        raise RefusalError(message, "remove it with the tool that installed it")
    pins = {name: package.version for name, package in installed.items() if name not in going}
    plan = Plan((), tuple(installed[name] for name in going), torch, None if TORCH in going else torch, pins)
    lock, knowledge = Lock(interpreter.target(), None, ()), load_knowledge(settings)
    with open_index(settings, lock.target, progress) as index:
        return Transaction(lock, plan, environment, index, knowledge, settings, options, progress, Mirrors()).run()


def _needed(environment: Environment) -> set[str]:
    return environment.closure([TORCH]) | pinned_libraries(environment).keys()
