"""Sorts the words of a `pip install` or `uv pip install` into what accelres decides and what the installer does."""

import argparse
import os
import re
from collections.abc import Sequence
from itertools import filterfalse, pairwise
from pathlib import Path
from typing import Any

from accelres.cli import output
from accelres.cli.loading import load_project
from accelres.cli.options import Parser, add_format, add_options, flags
from accelres.index.http.access import PIP_KEYS
from accelres.inputs.collector import Collector, IndexKind
from accelres.inputs.reading import declared_choices, read_inputs
from accelres.inputs.requirements import parse_requirement
from accelres.install.installer import InstallOptions, Tool
from accelres.install.wrapper.request import COMMAND_LINE, Request
from accelres.model.cutoff import limit_of_pip
from accelres.model.demand import Inputs
from accelres.model.errors import InputError
from accelres.model.settings import Settings
from accelres.support.names import NAME, names, normalise, variable_for

# Any other word that starts with a dash is handed on as a switch.
_HANDED_ON_WITH_VALUE = (
    *("-C", "--config-setting", "--config-settings", "--config-settings-package", "--global-option"),
    *("-b", "--build-constraint", "--build-constraints", "--src", "--report", "--output-format", "--link-mode"),
    *("--progress-bar", "--root-user-action", "--exists-action", "--color", "--log", "--cache-dir", "--config-file"),
    *("--keyring-provider", "--proxy", "--retries", "--resume-retries", "--timeout", "--default-timeout"),
    *("--trusted-host", "--allow-insecure-host", "--cert", "--client-cert", "--refresh-package"),
    *("--only-final", "--use-feature", "--use-deprecated", "--log-file", "--local-log"),
    *("--source", "--source-dir", "--source-directory"),
)
# With one of these the packages are not for this environment, so there is no torch to protect.
_ELSEWHERE = (
    *("-t", "--target", "--prefix", "--root"),
    *("--platform", "--python-platform", "--python-version", "--implementation", "--abi"),
)
_IGNORED_WITH_VALUE = (
    *("--resolution", "--index-strategy", "--fork-strategy", "--prerelease-package"),
    *("--all-releases", "--upgrade-group"),
    *("--no-sources-package", "--no-editable-package", "--project"),
)
_IGNORED = ("--prefer-binary", "--ignore-requires-python", "--isolated", "--no-sources", "--no-editable")
TAKES_VALUE = frozenset((*_HANDED_ON_WITH_VALUE, *_IGNORED_WITH_VALUE, "-p", "--python", "--directory"))
# Harmless ones are listed too, so that their arguments are not taken for a subcommand.
_SUBCOMMANDS = {
    "pip": "install uninstall lock download freeze inspect list show check config search cache index wheel hash help",
    "uv": "auth run init add remove version sync lock export tree format check audit tool python pip venv virtualenv v "
    "build publish workspace cache self help",
    "uv pip": "compile sync install uninstall freeze list show tree check",
    "uv workspace": "metadata dir list",
}
_ALIASES = {"virtualenv": "venv", "v": "venv"}


class _Collect(argparse.Action):
    """Keeps the option as it was typed, with its value."""

    def __call__(self, parser: object, namespace: object, values: Any, option_string: str | None = None) -> None:
        words = [option_string, *([values] if isinstance(values, str) else values)]
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or ()), words])


def split_subcommand(tool: Tool, words: Sequence[str]) -> tuple[str, list[str]]:
    """Split the words into the subcommand, such as `pip install` for uv, and all the others."""
    found: list[str] = [tool]
    rest = []
    for before, word in pairwise(["", *words]):
        if word in _SUBCOMMANDS.get(" ".join(found), "").split() and before not in TAKES_VALUE:
            found.append(_ALIASES.get(word, word))
        else:
            rest.append(word)
    return " ".join(found[1:]), rest


def parse(tool: Tool, words: Sequence[str], *, syncs: bool = False) -> argparse.Namespace:
    """Parse the words of an install, or with `syncs` those of `uv pip sync`."""
    program = "accelres pip install" if tool == "pip" else f"accelres uv pip {'sync' if syncs else 'install'}"
    description = f"Install with torch protected. Options that are not listed go to {tool} unchanged."
    # pip accepts `--extra-index` for `--extra-index-url`; uv does not.
    parser = Parser(program, description=description, allow_abbrev=tool == "pip")
    parser.add_argument("packages", nargs="*", metavar="PACKAGE")

    def many(*spellings: str, dest: str, metavar: str) -> None:
        parser.add_argument(*spellings, dest=dest, action="append", default=[], metavar=metavar)

    many("-r", "--requirement", "--requirements", "--requirements-from-script", dest="files", metavar="FILE")
    many("-c", "--constraint", "--constraints", dest="constraint_files", metavar="FILE")
    many("--override", "--overrides", dest="override_files", metavar="FILE")
    many("--excludes", dest="exclusion_files", metavar="FILE")
    many("-e", "--editable", dest="editables", metavar="PATH")
    many("--extra", dest="extras", metavar="NAME")
    many("--group", dest="groups", metavar="[FILE:]NAME")
    # `--index` is pip's short form of `--index-url`, and uv's name for an extra index.
    of_pip, of_uv = (["--index", "--pypi-url"], []) if tool == "pip" else ([], ["--index"])
    many("-i", "--index-url", "--default-index", *of_pip, dest="default_indexes", metavar="URL")
    many("--extra-index-url", *of_uv, dest="extra_indexes", metavar="URL")
    many("-f", "--find-links", dest="flat_indexes", metavar="URL")
    many("--only-binary", dest="wheels_only", metavar="NAMES")
    many("--no-binary", dest="sources_only", metavar="NAMES")
    many("-P", "--upgrade-package", dest="upgrades", metavar="NAME")
    many("--reinstall-package", dest="reinstalls", metavar="NAME")
    many("--no-build-isolation-package", dest="unisolated", metavar="NAME")
    for dest, *spellings in (
        ("upgrade_asked", "-U", "--upgrade"),
        ("reinstall", "--force-reinstall", "--reinstall", "-I", "--ignore-installed"),
        ("no_deps", "--no-deps", "--no-dependencies"),
        ("no_index", "--no-index"),
        ("no_build", "--no-build"),
        ("no_build_isolation", "--no-build-isolation"),
        ("all_extras", "--all-extras"),
        ("dry_run", "--dry-run"),
        ("exact", "--exact"),
        ("system", "--system"),
        ("break_system_packages", "--break-system-packages"),
        ("no_guard", "--no-guard"),
    ):
        parser.add_argument(*spellings, dest=dest, action="store_true")
    parser.add_argument("--upgrade-strategy", choices=("only-if-needed", "eager"))
    parser.add_argument("--prerelease", metavar="allow")
    parser.add_argument("--uploaded-prior-to", metavar="DATE")
    parser.add_argument("--directory", metavar="PATH")
    parser.add_argument("-p", "--python", dest="interpreter", metavar="PYTHON")
    add_options(parser, "pip")
    add_format(parser)
    for dest, count, group in (
        ("handed_on", None, _HANDED_ON_WITH_VALUE),
        ("handed_on", 0, ("-q", "--quiet", "-v", "--verbose", "--user", "--compile")),
        ("elsewhere", None, _ELSEWHERE),
        ("ignored", None, _IGNORED_WITH_VALUE),
        ("ignored", 0, _IGNORED),
    ):
        parser.add_argument(*group, dest=dest, nargs=count, action=_Collect, default=[], help=argparse.SUPPRESS)
    arguments, unknown = parser.parse_known_intermixed_args(words)
    # After an unknown switch, argparse leaves the packages that follow it unclaimed.
    arguments.packages += [word for word in unknown if not word.startswith("-")]
    arguments.handed_on += [[word] for word in unknown if word.startswith("-") and word != "--"]
    arguments.syncs = syncs
    if syncs:
        arguments.files, arguments.packages = arguments.packages, []
        arguments.exact = arguments.no_deps = True
        arguments.handed_on = [words for words in arguments.handed_on if not words[0].endswith("empty-requirements")]
    return arguments


def names_packages(arguments: argparse.Namespace) -> bool:
    return bool(arguments.packages or arguments.editables or arguments.files or arguments.groups)


def packages_named(arguments: argparse.Namespace) -> set[str]:
    """Return the names of the packages that an `uninstall` is given, in whatever form."""
    typed = (found[0] for word in arguments.packages if (found := re.match(NAME, Path(word).name.strip())))
    wheels = (Path(word).name.partition("-")[0] for word in arguments.packages if word.endswith(".whl"))
    listed = read_inputs(arguments.files).requirements if arguments.files else ()
    return {*map(normalise, (*typed, *wheels)), *(demand.name for demand in listed)}


def only_inspects(tool: Tool, arguments: argparse.Namespace) -> bool:
    """Whether the installer is asked for a verdict of its own, and changes nothing."""
    options = {words[0] for words in arguments.handed_on}
    return (tool == "uv" and "--check" in options) or (arguments.dry_run and "--report" in options)


def adopt_typed_settings(typed: argparse.Namespace) -> None:
    """Put the handed-on options that accelres must follow too into the variables that stand for them."""
    for option, *values in typed.handed_on:
        if option.removeprefix("--") in PIP_KEYS and option != "--trusted-host":
            os.environ[variable_for("pip", option[2:])] = values[-1]
        elif option == "--only-final":
            os.environ["PIP_ONLY_FINAL"] = f"{os.environ.get('PIP_ONLY_FINAL', '')},{values[-1]}"
        elif option in ("--config-file", "--no-config"):
            os.environ[variable_for("uv", option[2:])] = values[-1] if values else "1"
    if typed.prerelease:
        os.environ["UV_PRERELEASE"] = typed.prerelease


def request_of(tool: Tool, arguments: argparse.Namespace, typed: argparse.Namespace) -> Request:
    """Build the request. `typed` is the command line alone; `arguments` adds the installer's configured options."""
    handed = {words[0]: words[-1] for words in arguments.handed_on}
    given = flags(arguments, "pip")
    trusted = [words[-1] for words in arguments.handed_on if words[0] in ("--trusted-host", "--allow-insecure-host")]
    given |= {"trusted_host": tuple(trusted)} if trusted else {}
    if handed.keys() & {"--refresh", "--refresh-package", "--no-cache", "--no-cache-dir"}:
        given["refresh"] = True
    given |= {"python": arguments.interpreter} if arguments.interpreter else {}
    given |= {"exclude_newer": _limit_of_pip(arguments.uploaded_prior_to)} if arguments.uploaded_prior_to else {}
    for _, strategy in filter(_is_our_resolution, arguments.ignored):
        given["resolution"] = strategy
    given |= {"pre": True} if arguments.prerelease == "allow" else {}
    upgrades = [parse_requirement(text, COMMAND_LINE) for text in arguments.upgrades]
    # The project's own sources and lock options say what to lock, not what this command installs.
    settings = load_project(given).settings._replace(
        sources=(),
        extra=(),
        group=(),
        keep_torch=False,
        verify=False,
        upgrade_package=tuple(each.name for each in upgrades),
    )
    inputs = _merged(_from_files(arguments), _from_words(arguments))
    inputs = inputs._replace(constraints=(*inputs.constraints, *(each for each in upgrades if each.specifier)))
    options = InstallOptions(
        tool,
        tuple(word for words in arguments.handed_on for word in words),
        dry_run=arguments.dry_run,
        exact=arguments.exact,
        reinstall=[":all:"] if arguments.reinstall else list(map(normalise, arguments.reinstalls)),
        without_isolation=[":all:"] if arguments.no_build_isolation else list(map(normalise, arguments.unisolated)),
        guard=not arguments.no_guard,
        break_system_packages=arguments.break_system_packages,
        echo=output.note if output.is_verbose() or handed.keys() & {"-v", "--verbose"} else None,
    )
    eager = tool == "uv" or arguments.upgrade_strategy == "eager"
    stated = Settings(
        torch_backend=settings.torch_backend if typed.torch_backend else "auto",
        torch_channel=typed.torch_channel or "stable",
        keep_torch=bool(typed.keep_torch),
    )
    return Request(
        inputs, settings, options, stated, arguments.upgrade_asked, eager, arguments.no_deps, arguments.syncs
    )


def _limit_of_pip(text: str) -> str:
    try:
        return limit_of_pip(text)
    except ValueError as error:
        raise InputError(f"--uploaded-prior-to cannot use {text!r}", str(error)) from None


def _is_our_resolution(words: list[str]) -> bool:
    """Tell whether the words choose a strategy that accelres has. uv's others, such as `lowest`, are not offered."""
    return words[0] == "--resolution" and words[-1] in ("period", "highest")


def _from_files(arguments: argparse.Namespace) -> list[Inputs]:
    for file in arguments.files:
        if re.fullmatch(r"pylock(\..+)?\.toml", Path(file).name):
            raise InputError("a lock of this format is installed as it stands", f"run `accelres install {file}`", file)
    extras = arguments.extras
    if arguments.all_extras:
        extras = [extra for file in arguments.files for extra in declared_choices(file)[0]]
    read = [
        read_inputs(
            arguments.files, constraints=arguments.constraint_files, overrides=arguments.override_files, extras=extras
        )
    ]
    for text in arguments.groups:
        file, _, name = text.rpartition(":")
        # A group is installed without the project that declares it.
        project, whole = (read_inputs([file or "pyproject.toml"], groups=groups) for groups in ((), (name,)))
        own = tuple(demand for demand in whole.requirements if demand not in project.requirements)
        read.append(whole._replace(requirements=own, projects=()))
    excluded = read_inputs(arguments.exclusion_files).requirements
    return [*read, Inputs(exclusions=tuple(demand.name for demand in excluded))]


def _from_words(arguments: argparse.Namespace) -> Inputs:
    collector = Collector()
    for line in (*arguments.packages, *(f"-e {path}" for path in arguments.editables)):
        collector.add(parse_requirement(line, COMMAND_LINE))
    indexes: dict[IndexKind, list[str]] = {
        "default": arguments.default_indexes,
        "extra": arguments.extra_indexes,
        "flat": arguments.flat_indexes,
    }
    for kind, urls in indexes.items():
        for url in urls:
            # uv lets an index carry a name: `--index name=URL`.
            collector.add_index(re.sub(r"^[\w.-]+=(?=\w+://)", "", url), kind, COMMAND_LINE)
    collector.no_index = arguments.no_index
    for words in filterfalse(_is_our_resolution, arguments.ignored):
        collector.report(COMMAND_LINE, f"{' '.join(words)} is not honoured, since accelres chooses the versions")
    wheels_only = names((*arguments.wheels_only, *[":all:"] * arguments.no_build))
    return collector.finish()._replace(only_binary=wheels_only, no_binary=names(tuple(arguments.sources_only)))


def _merged(files: list[Inputs], words: Inputs) -> Inputs:
    """Merge the inputs. Lists add up, and of two single values the command line's wins."""
    merged: dict[str, Any] = words._asdict()
    for inputs in files:
        for field, value in inputs._asdict().items():
            merged[field] = (*merged[field], *value) if isinstance(value, tuple) else merged[field] or value
    return Inputs(**merged)
