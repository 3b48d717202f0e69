"""Whatever a file holds, reading it gives inputs that can be used, or an InputError."""

import json
import os

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from accelres.inputs.digest import inputs_digest
from accelres.inputs.evaluate import applies, evaluate_metadata
from accelres.model.errors import InputError
from accelres.model.target import Platform, Target

TARGET = Target("3.12", Platform.parse("linux"))
SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 100)),
    suppress_health_check=list(HealthCheck),
)

PIECES = [
    *[
        "torch",
        "app",
        "lib",
        "python",
        "pytorch",
        "x",
        "1",
        "2.1",
        ".*",
        "+cu121",
        "+pt21cu118",
        "torch2.4",
        "==",
        ">=",
        "=",
        "~=",
        "===",
        "^",
        ",",
        ";",
        "[",
        "]",
        "(",
        ")",
        "@",
        "#",
        "'",
        '"',
        "\\",
        "/",
        ".",
        "..",
        "~",
        ":",
        "%00",
        "|",
        "*",
    ],
    *[
        "-e",
        "-r",
        "-c",
        "-i",
        "-f",
        "--hash=",
        "sha256:",
        "--pre",
        "--only-binary",
        "--extra-index-url",
        "git+",
        "https://",
        "file:",
        "example.org",
        "#egg=",
        "&subdirectory=",
    ],
    *[
        "/whl/cu121",
        "-1-py3-none-any.whl",
        ".zip",
        "${UNSET}",
        "{root:uri}",
        "os_name",
        "extra",
        "python_version",
        "and",
        "or",
        "in",
        "<<<<<<<",
    ],
    *(" ", " ", " ", "\n", "\t", "\x00", "\x1b", "\xe9", "\u0663", "\u2028", "9" * 5000),
]
lines = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
strings = lines | st.sampled_from(["torch", "lib", "app[x]", "x", "dependencies", "flat", "https://example.org/x"])
KEYS = [
    "name",
    "version",
    "url",
    "index",
    "git",
    "path",
    "marker",
    "extra",
    "group",
    "workspace",
    "editable",
    "explicit",
    "format",
    "file",
    "lib",
    "torch",
    "x",
    "python",
    "source",
    "optional",
    "include-group",
    "requires-dist",
    "members",
]
values = st.recursive(
    strings | st.booleans() | st.integers(0, 3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=5,
)
TOML_KEYS = [
    *(f"project.{key}" for key in ("requires-python", "dynamic", "optional-dependencies.y")),
    *(
        f"tool.uv.{key}"
        for key in [
            "sources.lib",
            "sources.torch",
            "index",
            "workspace",
            "conflicts",
            "dependency-metadata",
            "override-dependencies",
            "find-links",
            "no-build",
            "exclude-newer",
            "resolution",
            "pip",
        ]
    ),
    *(
        f"tool.poetry.{key}"
        for key in ("dependencies.lib", "dependencies.python", "extras", "source", "group.x.dependencies")
    ),
    *("tool.setuptools.dynamic.dependencies", "dependency-groups.y"),
]


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(item)}" for key, item in value.items()) + "}"
    return "[\n" + ",\n".join(map(as_toml, value)) + "]" if isinstance(value, list) else json.dumps(value)


def is_usable_or_refused(read, content, name, **options):
    try:
        inputs = read(content if isinstance(content, bytes) else content.encode(), name, **options)
        assert len(inputs_digest(inputs)) == 64
    except InputError as error:
        return bool(error.hint)
    SpecifierSet(inputs.requires_python)
    for demand in (*inputs.requirements, *inputs.constraints, *inputs.overrides):
        SpecifierSet(demand.specifier).contains("1")
        applies(demand.marker, TARGET)
        assert (demand.name or demand.direct) and str(demand).isprintable()
    return all(applies(hint.marker, TARGET) in (True, False) for hint in inputs.backend_hints)


@SEEDED
@given(
    st.binary(max_size=40),
    st.sampled_from(["a.txt", "pyproject.toml", "environment.yml", "b/setup.cfg", "c/setup.py", "a.py"]),
)
def test_any_bytes(read, content, name):
    assert is_usable_or_refused(read, content, name)


@settings(SEEDED, max_examples=SEEDED.max_examples * 4)
@given(lines)
@example("file:%00")
def test_any_requirement_line(read, line):
    assert is_usable_or_refused(read, line, "requirements.txt")


@settings(SEEDED, max_examples=SEEDED.max_examples * 2)
@given(
    st.dictionaries(st.sampled_from(TOML_KEYS), values | st.lists(values, max_size=2), min_size=1, max_size=2),
    st.booleans(),
)
def test_any_pyproject(read, entries, is_standard):
    fixed = {"project.name": "app", "project.dependencies": ["lib", "torch"]} if is_standard else {}
    text = "".join(
        f"{key} = {as_toml(value)}\n" for key, value in {**fixed, "dependency-groups.x": [], **entries}.items()
    )
    assert is_usable_or_refused(read, text, "pyproject.toml", groups=["y" if "dependency-groups.y" in entries else "x"])


@SEEDED
@given(st.lists(lines | lines.map("pytorch{}".format) | values.map(lambda value: {"pip": value}) | values, max_size=3))
def test_any_environment(read, entries):
    assert is_usable_or_refused(read, json.dumps({"dependencies": entries}), "environment.yml")


@SEEDED
@given(lines, lines)
def test_any_setuptools_project(read, first, second):
    config = f"[options]\ninstall_requires = {first}\n[options.extras_require]\n{second} = lib"
    assert is_usable_or_refused(read, config, "a/setup.cfg")
    script = f"setup(install_requires=[{first!r}], extras_require={{{second!r}: ['lib']}})"
    assert is_usable_or_refused(read, script, "b/setup.py")


@SEEDED
@given(lines)
def test_any_published_requirement(line):
    try:
        metadata = evaluate_metadata("app", "1", [f"lib{line}"], (), "", TARGET)
    except ValueError as error:
        assert "invalid requirement" in str(error)
    else:
        assert all(SpecifierSet(found.specifier) is not None for found in metadata.dependencies)


@pytest.mark.parametrize(
    ("name", "head", "row", "tail"),
    [
        ("requirements.txt", "", "lib{0}>={0}; python_version > '3'  # note\n", ""),
        ("pyproject.toml", "[project]\ndependencies = [\n", "'lib{0}>={0}',\n", "]"),
        ("setup.cfg", "[options]\ninstall_requires =\n", "  lib{0}>={0}\n", ""),
    ],
    ids=["requirements", "pyproject", "setup.cfg"],
)
def test_ten_thousand_lines(read, name, head, row, tail):
    requirements = read((head + "".join(map(row.format, range(10_000))) + tail).encode(), name).requirements
    assert (len(requirements), requirements[-1].place.line) == (10_000, 10_000 + head.count("\n"))
