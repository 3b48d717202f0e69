"""What `setup.cfg` and `setup.py` declare, as far as that can be known without running anything."""

import ast
import configparser
import re
import warnings
from collections import Counter
from pathlib import Path

from accelres.inputs.declared import Declared, listed_in_files, project_file
from accelres.inputs.lines import Line, logical_lines
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.text import read_text, reject_merge_markers


def read_setup_cfg(folder: Path) -> Declared:
    file = project_file(folder, "setup.cfg")
    text = read_text(file)
    reject_merge_markers(text, file)
    parser = configparser.ConfigParser(delimiters=("=",), strict=False)
    try:
        # A key may end in a colon as well, but `extra:marker = ...` has one inside it.
        parser.read_string(re.sub(r"(?m)^([\w.-]+) ?:(?=[\s<>=~])", r"\1 = ", text), file)
    except (configparser.Error, AttributeError) as error:
        line = getattr(error, "lineno", None) or getattr(error, "errors", [(None,)])[0][0]
        raise InputError("not a valid setup.cfg", "write `key = value` under a [section]", Place(file, line)) from None
    starts = _option_lines(text)
    rows = text.split("\n")

    def option(section: str, key: str) -> str:
        spelling = key if parser.has_option(section, key) else key.replace("_", "-")
        try:
            return parser.get(section, spelling, fallback="")
        except configparser.InterpolationError:
            # `%(gpu)s` repeats another key. Any other `%` is part of a URL.
            return parser.get(section, spelling, raw=True)

    def requirements(section: str, key: str) -> list[Line]:
        value = option(section, key)
        row = starts.get((section, key.replace("-", "_")), 0)
        if value.startswith("file:"):
            return listed_in_files(folder, [name.strip() for name in value[5:].split(",")], Place(file, row + 1))
        is_listed = "\n" in value
        if not is_listed:
            value = re.sub(r";(?!\s*[(\"']|\s*(?:python|sys|platform|os|implementation)_)", "\n", value)
        later_rows = ((number + 1, rows[number].strip()) for number in range(row + 1, len(rows)))
        found = []
        for entry, place in logical_lines(value, file):
            is_on_own_row = is_listed and place.line != 1
            number = next((at for at, content in later_rows if content.startswith(entry)), 0) if is_on_own_row else 0
            found.append(Line(entry, Place(file, number or row + 1)))
        return found

    section = "options.extras_require"
    extras = {key: requirements(section, key) for key in (parser[section] if parser.has_section(section) else ())}
    version = option("metadata", "version")
    return Declared(
        name=option("metadata", "name"),
        version=version if version[:1].isdigit() else None,
        requires_python=Line(
            option("options", "python_requires"), Place(file, starts.get(("options", "python_requires"), 0) + 1)
        ),
        dependencies=requirements("options", "install_requires"),
        extras=extras,
    )


def _option_lines(text: str) -> dict[tuple[str, str], int]:
    starts, section = {}, ""
    for row, content in enumerate(text.split("\n")):
        if content.startswith("["):
            section = content.strip().strip("[]")
        elif key := re.match(r"[\w.-]+", content):
            starts[section, key[0].lower().replace("-", "_")] = row
    return starts


def read_setup_py(folder: Path, defaults: Declared) -> Declared:
    """Read the literal arguments of the one `setup()` call over `defaults`. Whatever is computed becomes None."""
    file = project_file(folder, "setup.py")
    text = read_text(file)
    reject_merge_markers(text, file)
    unknown = defaults._replace(version=None, dependencies=None, extras=None)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            script = _Script(ast.parse(text), file)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return unknown
    arguments = script.setup_arguments()
    if arguments is None or "pbr" in arguments:
        return unknown
    declared = defaults
    if "name" in arguments and (name := script.text(arguments["name"])):
        declared = declared._replace(name=name.text)
    if "version" in arguments or "use_scm_version" in arguments:
        version = script.text(arguments.get("version"))
        declared = declared._replace(version=version.text if version else None)
    if "install_requires" in arguments:
        declared = declared._replace(dependencies=script.lines(arguments["install_requires"]))
    if "extras_require" in arguments:
        declared = declared._replace(extras=script.table(arguments["extras_require"]))
        if declared.extras is None and re.search(r"""["']:\s*\(?(python|sys|platform|os)_""", text):
            return declared._replace(dependencies=None)
    if "python_requires" in arguments:
        python = script.text(arguments["python_requires"])
        return declared._replace(requires_python=python) if python else declared._replace(dependencies=None)
    return declared


class _Script:
    def __init__(self, module: ast.Module, file: str) -> None:
        self._file = file
        self._nodes = list(ast.walk(module))
        names = [node for node in self._nodes if isinstance(node, ast.Name)]
        uses = Counter(name.id for name in names)
        stores = Counter(name.id for name in names if not isinstance(name.ctx, ast.Load))
        # A list that is mentioned a third time may be changed there; a string cannot be.
        self._constants = {
            target.id: statement.value
            for statement in module.body
            if isinstance(statement, ast.Assign) and len(statement.targets) == 1
            for target in statement.targets
            if isinstance(target, ast.Name)
            and stores[target.id] == 1
            and (uses[target.id] == 2 or isinstance(statement.value, ast.Constant))
        }

    def setup_arguments(self) -> dict[str, ast.expr] | None:
        calls = [
            node
            for node in self._nodes
            if isinstance(node, ast.Call) and getattr(node.func, "id", getattr(node.func, "attr", "")) == "setup"
        ]
        if len(calls) != 1 or calls[0].args or any(keyword.arg is None for keyword in calls[0].keywords):
            return None
        return {keyword.arg: keyword.value for keyword in calls[0].keywords if keyword.arg}

    def text(self, node: ast.expr | None) -> Line | None:
        node = self._resolved(node)
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return Line(node.value, Place(self._file, node.lineno))
        return None

    def lines(self, node: ast.expr) -> list[Line] | None:
        resolved = self._resolved(node)
        texts = [self.text(item) for item in resolved.elts] if isinstance(resolved, ast.List | ast.Tuple) else [None]
        if None in texts:
            return None
        return [Line(entry, text.place) for text in texts if text for entry, _ in logical_lines(text.text, self._file)]

    def table(self, node: ast.expr) -> dict[str, list[Line]] | None:
        resolved = self._resolved(node)
        if not isinstance(resolved, ast.Dict):
            return None
        table = {}
        for key, value in zip(resolved.keys, resolved.values, strict=True):
            name, lines = self.text(key), self.lines(value)
            if name is None or lines is None:
                return None
            table[name.text] = lines
        return table

    def _resolved(self, node: ast.expr | None) -> ast.expr | None:
        return self._constants.get(node.id) if isinstance(node, ast.Name) else node
