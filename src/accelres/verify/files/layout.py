"""Work out where an archive's members land in site-packages, and which modules a user of the package imports."""

import re
from collections.abc import Collection, Iterable

_KEPT = re.compile(
    r"\.(?:py|pyi|pyc|pth|pyd|so(?:\.[\d.]+)?)$|\.dist-info/(?:METADATA|entry_points\.txt)$|/ScalarType\.h$"
)
_WHEEL_DATA = re.compile(r"[^/]+\.data/(?:(?:purelib|platlib)/)?")
_MODULE_FILE = re.compile(r"([^.]+?)(?:/__init__)?(\.pyc?|(?:\.[\w-]+)?\.(?:so|pyd))")
_SDIST_SOURCE_FOLDERS = ("src/", "python/", "lib/", "")
_NOT_LIBRARY = re.compile(
    r"(?:^|\.)(?:_*tests?_*|testing|test_\w+|\w+_tests?|conftest|setup|examples?|samples?|demos?|docs?|scripts?|tools"
    r"|benchmarks?|build|bin|__main__|_?vendor(?:ed)?|third_?party)(?:\.|$)"
)


def wheel_paths(members: Iterable[str]) -> dict[str, str]:
    """Map the installed path of each code file and library to its member of the wheel."""
    paths = {}
    for member in filter(_KEPT.search, members):
        data = _WHEEL_DATA.match(member)
        if not data or data[0].endswith("lib/"):
            paths[member[data.end() :] if data else member] = member
    return paths


def sdist_paths(members: Iterable[str], project: str) -> dict[str, str]:
    """Map the paths of the package that is named after the project. Only a build could tell what else is installed."""
    inside = {member.partition("/")[2]: member for member in members if member.endswith((".py", ".pyi"))}
    for folder in _SDIST_SOURCE_FOLDERS:
        paths = {path[len(folder) :]: member for path, member in inside.items() if path.startswith(folder)}
        tops = {path.removesuffix(".py").removesuffix("/__init__") for path in paths}
        for top in sorted(tops):
            if "/" not in top and _is_named_after(top, project):
                return {path: member for path, member in paths.items() if path.startswith((f"{top}/", f"{top}.py"))}
    return {}


def module_files(paths: Iterable[str], roots: Collection[str] = ()) -> dict[str, str]:
    """Map each module to its path, and a folder without `__init__` to "". `roots` are folders that .pth files add."""
    modules: dict[str, str] = {}
    for path in paths:
        root = next((root for root in roots if path.startswith(root)), "") if roots else ""
        match = _MODULE_FILE.fullmatch(path, len(root))
        if not match:
            continue
        name = match[1].replace("/", ".")
        if name not in modules or _preference(path) > _preference(modules[name]):
            modules[name] = path
        while (name := name.rpartition(".")[0]) and name not in modules:
            modules[name] = ""
    return modules


def compiled_form(source: str, paths: Iterable[str]) -> str | None:
    """Return the extension that Python loads in place of this source file, if there is one."""
    stem = source.removesuffix("py")
    return next((path for path in paths if path.startswith(stem) and path.endswith((".so", ".pyd"))), None)


def outermost_modules(modules: dict[str, str]) -> list[str]:
    """Return the modules that lie in no package, or only in folders without `__init__`, as `google.protobuf` does."""
    return [
        name
        for name, path in modules.items()
        if path and is_library_module(name) and not any(modules[parent] for parent in _parents(name))
    ]


def entry_modules(modules: dict[str, str], project: str) -> list[str]:
    """Return the modules that users import: the one named after the project, or else each public outermost one."""
    outermost = outermost_modules(modules)
    named = [name for name in outermost if _is_named_after(name, project)]
    # Loose files in a folder without `__init__` are as often scripts or libraries as modules.
    packages = [name for name in outermost if "." not in name or "/__init__." in modules[name]]
    return sorted(
        list(filter(is_public, named))
        or named
        or [name for name in packages if is_public(name) and modules[name].endswith(".py")]
    )


def is_library_module(name: str) -> bool:
    return all(part.isidentifier() for part in name.split(".")) and not _NOT_LIBRARY.search(name)


def is_public(name: str) -> bool:
    return not name.startswith("_") and "._" not in name


def _preference(path: str) -> tuple[bool, bool, bool]:
    """Rank the files of one module. A package hides a module, and source is more readable than its compiled form."""
    return bool(path), "/__init__." in path, path.endswith(".py")


def _parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts))]


def _is_named_after(module: str, project: str) -> bool:
    plain = re.sub(r"[-_.]", "", module).lower()
    names = (project, project.removeprefix("python-"), project.removeprefix("py"), project.removesuffix("-python"))
    return plain in {name.replace("-", "") for name in names}
