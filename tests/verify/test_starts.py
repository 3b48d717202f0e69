"""Where the analysis starts, and so which breaks are errors."""

import pytest
from kit.sites import package, report_of, site_of

from accelres.verify.files.program import Program
from accelres.verify.files.site import Site

BASE = "def make(new=0): ..."
LIBRARY = {
    "lib/__init__.py": "def run(fast=False):\n    import base\n    if not fast:\n        base.gone",
    "lib/extra.py": "from base import gone",
}


def user_errors(folder, files):
    for name, text in ({"main.py": files} if isinstance(files, str) else files).items():
        (folder / name).write_text(text)
    plain = site_of(package("lib", LIBRARY), package("base", BASE))
    site = Site(plain.distributions.values(), plain.target, program=Program(map(str, sorted(folder.iterdir()))))
    return [(fault.importer, fault.missing) for fault in report_of(site).breaks if fault.is_error]


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("import lib\nlib.run()", ("lib", "base.gone")),
        ("import lib.extra", ("lib", "base.gone")),
        ("import lib\ndef main():\n    lib.run()\nif __name__ == '__main__':\n    main()", ("lib", "base.gone")),
        ("import base\nclass Model:\n    def step(self):\n        base.make(old=1)", ("your code", "make")),
        ("import pytest\nfrom base import gone", ("your code", "base.gone")),
    ],
)
def test_a_break_on_the_users_path_is_an_error(tmp_path, code, found):
    assert user_errors(tmp_path, code) == [found]


@pytest.mark.parametrize(
    "files",
    [
        "import lib",
        "import lib\nlib.run(fast=True)",
        "import lib, sys\nlib.run(fast=sys.argv[1])",
        "try:\n    import lib.extra\nexcept ImportError:\n    pass",
        "import base, sys\ndef old():\n    base.gone\nif sys.argv[1]:\n    old()",
        "import base\nbase.gone = 1\nimport lib.extra",
        "import not_locked",
        "def broken(:",
        {"main.py": "from base import gone", "base.py": "gone = 1"},
        {"main.py": "import sys\nif sys.argv[1]:\n    import legacy", "legacy.py": "from base import gone"},
    ],
)
def test_code_that_may_well_run_raises_no_error(tmp_path, files):
    assert user_errors(tmp_path, files) == []


HOOK = """
import importlib
__all__ = ["framework"]
def __getattr__(name):
    if name in __all__:
        return importlib.import_module("." + name, __name__)
    raise AttributeError(name)
"""


@pytest.mark.parametrize(
    ("files", "is_error"),
    [
        ({"lib/__init__.py": HOOK}, True),
        ({"lib/__init__.py": "def load():\n    from .framework import Model\n    return Model"}, True),
        ({"lib.dist-info/entry_points.txt": "[console_scripts]\nlib = lib.framework:main\n"}, True),
        ({"lib.dist-info/entry_points.txt": "[console_scripts]\nlib = lib.framework:main [cli]\n"}, False),
        ({"lib/__init__.py": HOOK, "lib/framework.py": "from base import gone\nimport optional"}, False),
        ({"lib/__init__.py": "def _load():\n    from . import framework"}, False),
        ({}, False),
    ],
    ids=["hook", "function", "command", "optional command", "optional feature", "private", "unreached"],
)
def test_a_main_entry_point_that_loads_lazily_is_an_error(files, is_error):
    library = package("lib", {"lib/__init__.py": "", "lib/framework.py": "from base import gone"} | files)
    [fault] = report_of(site_of(library, package("base", BASE)), ["lib"]).breaks
    assert (fault.missing, fault.is_error) == ("base.gone", is_error)


def breaks_of(files, *others, requested=("lib",)):
    return report_of(site_of(package("lib", files), *others), requested).breaks


@pytest.mark.parametrize(
    ("parts", "missing"),
    [
        ({"a": "import absent", "b": "import lib.a", "c": ""}, ["absent"]),
        ({"a": "import absent", "b": "import another", "c": ""}, []),
        ({"a": "from base import gone", "b": ""}, ["base.gone"]),
        ({"a": "from base import gone\nimport absent", "b": ""}, []),
    ],
)
def test_the_subpackages_of_an_empty_top_level_are_main_unless_optional(parts, missing):
    files = {f"lib/{name}/__init__.py": code for name, code in parts.items()}
    for top, expected in (("__version__ = '1'", missing), ("def run(): ...", [])):
        found = breaks_of({**files, "lib/__init__.py": top}, package("base", BASE))
        assert [fault.missing for fault in found if fault.is_error] == expected


def test_adapters_and_plug_ins_may_lack_their_host_until_they_are_imported():
    adapters = {"lib/django/__init__.py": "import django", "lib/peewee/__init__.py": "import peewee"}
    assert not breaks_of(adapters)
    plug_in = package("host-inline", {"host_inline/__init__.py": "import host"})
    assert not breaks_of("", plug_in)
    assert [fault.missing for fault in breaks_of("import host_inline", plug_in)] == ["host"]


def test_a_name_that_a_module_sets_on_itself_is_not_missing():
    maker = "def add(kind):\n    from base import kinds\n    setattr(kinds, kind.__name__, kind)"
    base = package("base", {"base/__init__.py": "", "base/kinds.py": maker})
    assert not breaks_of("from base.kinds import Small", base)


@pytest.mark.parametrize(
    ("setting", "missing"),
    [("setattr(base, name, print)", []), ("base.load = print", []), ("setattr(base, 'save', print)", ["base.load"])],
)
def test_a_name_that_another_module_of_the_package_sets_is_not_missing(setting, missing):
    base = package(
        "base", {"base/__init__.py": "", "base/backend.py": f"import base\ndef choose(name):\n    {setting}"}
    )
    assert [fault.missing for fault in breaks_of("from base import load", base)] == missing


@pytest.mark.parametrize(("default", "missing"), [("False", ["torch.jit.load"]), ("True", [])])
def test_an_exported_function_is_called_with_its_defaults(default, missing):
    torch = package("torch", {"torch/__init__.py": "from torch import jit", "torch/jit/__init__.py": ""}, "9.0")
    code = f"import torch\ndef load(path, onnx={default}):\n    if not onnx:\n        return torch.jit.load(path)"
    assert [fault.missing for fault in breaks_of(code, torch) if fault.in_call] == missing


def test_of_too_much_code_the_tests_and_the_deepest_files_are_left_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "deep").mkdir()
    files = ["a_test.py", "deep/model.py", "train.py"]
    for file in files:
        (tmp_path / file).write_text("import base\n")
    assert [code.file for code in Program(files, 30).followed] == files[1:]
    assert [code.file for code in Program(files, 15).followed] == files[2:]
