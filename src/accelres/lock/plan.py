"""Which locks a `lock` command is about, and the settings, target and inputs of each."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from accelres.host.profile import checked_version
from accelres.inputs.digest import inputs_digest, parts_digest
from accelres.inputs.reading import default_sources, read_inputs, read_sources
from accelres.inputs.settings import declared_profiles, load_knowledge, load_settings, single_profile_settings
from accelres.knowledge.database import Knowledge
from accelres.lock.freshness import RECORDED, options_to_record, recorded_options, recorded_profile
from accelres.lockfile.files import find_locks, is_lock, lock_path, parse_lock
from accelres.lockfile.header import RELOCK
from accelres.model.demand import Inputs
from accelres.model.errors import InputError
from accelres.model.lock import PARTS_DIGEST, Lock
from accelres.model.settings import Settings
from accelres.project.targeting import ChosenTarget, choose_target
from accelres.support.names import suggestion
from accelres.support.text import read_text


class Job(NamedTuple):
    """One lock file, and everything that it is made from."""

    path: Path
    profile: str | None
    settings: Settings
    knowledge: Knowledge
    chosen: ChosenTarget
    inputs: Inputs
    digest: str
    options: dict[str, Any]
    text: str | None
    """What the file holds now."""
    previous: Lock | None


def plan(flags: Mapping[str, Any], forget: Sequence[str] = ()) -> list[Job]:
    settings = load_settings(flags)
    unknown = [name for name in forget if name.replace("-", "_") not in RECORDED]
    if unknown:
        recorded = [field.replace("_", "-") for field in RECORDED]
        hint = suggestion(unknown[0], recorded, f"a lock records {', '.join(recorded)}")
        raise InputError(f"--forget {unknown[0]}: a lock records no such option", hint)
    profiles: Sequence[str] = tuple(dict.fromkeys(settings.profile))
    if not profiles and not (settings.output_file or settings.gpu or lock_path(None, None).exists()):
        if existing := [path for path in find_locks() if _is_ours(path)]:
            return [job_for(flags, forget, path, None) for path in existing]
        profiles = tuple(declared_profiles())
    if not profiles:
        return [job_for(flags, forget, lock_path(settings.output_file, None), None)]
    paths = [_profile_path(settings.output_file, profile, len(profiles) > 1) for profile in profiles]
    if len(set(paths)) < len(paths):
        raise InputError("two profiles have the same name, so their locks would too", "rename one of the files")
    return [job_for(flags, forget, path, profile) for path, profile in zip(paths, profiles, strict=True)]


def job_without_files(requirements: str, flags: Mapping[str, Any]) -> Job:
    """For requirements that a program hands over. No earlier lock counts."""
    settings, profile = single_profile_settings(flags)
    settings, path = settings._replace(sources=()), lock_path(None, None)
    inputs = read_inputs((), constraints=settings.constraint, overrides=settings.override, text=requirements)
    chosen, options = choose_target(settings, profile=profile), options_to_record(settings, path, None)
    return Job(
        path, None, settings, load_knowledge(settings), chosen, inputs, inputs_digest(inputs), options, None, None
    )


def _is_ours(path: Path) -> bool:
    return is_lock(read_text(path))


def _profile_path(output: str | None, profile: str, one_of_several: bool) -> Path:
    """One profile out of a set keeps to its own file."""
    own = lock_path(output, profile if profile in declared_profiles() else Path(profile).stem)
    return own if one_of_several or (own.exists() and not output) else lock_path(output, None)


def job_for(flags: Mapping[str, Any], forget: Sequence[str], path: Path, profile: str | None) -> Job:
    text = read_text(path) if path.exists() else None
    previous = _previous(text, path)
    declared = declared_profiles()
    if profile is None and previous and recorded_profile(previous) in declared and "gpu" not in flags:
        profile = recorded_profile(previous)
    if profile and profile not in declared and profile != "-" and not Path(profile).exists():
        hint = suggestion(profile, declared, "declare [tool.accelres.profiles.NAME] in pyproject.toml, or name a file")
        raise InputError(f"--profile {profile} is neither a declared profile nor a file", hint)
    name = profile if profile in declared else None
    recorded = recorded_options(previous, path) if previous else {}
    recorded = {key: value for key, value in recorded.items() if key not in forget}
    if recorded.get("sources") == ["-"] and "sources" not in flags:
        raise InputError(f"{path} was locked from standard input", "pipe the requirements to `accelres lock -` again")
    settings = load_settings(flags, recorded, name)
    settings = settings._replace(sources=settings.sources or default_sources())
    inputs = read_sources(settings)
    if any(path.resolve() == Path(file).resolve() for file in inputs.files):
        raise InputError(f"{path} is an input, and the lock would overwrite it", "name another file with -o")
    if inputs.python_version and not (settings.python_version or settings.python):
        stated = checked_version("python", inputs.python_version, f"the python of {', '.join(settings.sources)}")
        settings = settings._replace(python_version=stated)
    chosen = choose_target(settings, profile=None if name else profile, recorded=previous.target if previous else None)
    options = options_to_record(settings, path, name)
    if settings.group or settings.extra:
        options[PARTS_DIGEST] = parts_digest(inputs)
    return Job(
        path,
        name or (profile and Path(profile).stem),
        settings,
        load_knowledge(settings),
        chosen,
        inputs,
        inputs_digest(inputs),
        options,
        text,
        previous,
    )


def _previous(text: str | None, path: Path) -> Lock | None:
    if text is None or not is_lock(text):
        return None
    try:
        return parse_lock(text, str(path))
    except InputError as error:
        afresh = f"delete {path} to lock afresh"
        hint = error.hint if error.hint == RELOCK else f"{error.hint}\nor {afresh}" if error.hint else afresh
        raise InputError(error.message, hint, error.place) from None
