import pytest
from kit.sites import MemoryFiles, errors, package, report_of, site_of

from accelres.index.cache import Cache
from accelres.verify.files import distribution as distributions
from accelres.verify.files.distribution import Distribution
from accelres.verify.files.outline import Outline

LAZY = """
import sys
from .utils import _LazyModule
_import_structure = {"core": ["Model"]}
_import_structure["extra"] = ["Tool"]
sys.modules[__name__] = _LazyModule(__name__, globals()["__file__"], _import_structure)
"""
ATTACHED = """
import importlib
def _attach(package, table):
    homes = {name: module for module, names in table.items() for name in names}
    def __getattr__(name):
        if name in homes:
            return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)
        raise AttributeError(name)
    return __getattr__, list(homes)
__getattr__, __all__ = _attach(__name__, {"core": ["Model"], "extra": ["Tool"]})
"""
SCANNED = """
import sys
from .utils import _LazyModule, define_import_structure
sys.modules[__name__] = _LazyModule(__name__, __file__, define_import_structure(__file__))
"""


def lazy_library(init):
    files = {
        "lib/__init__.py": init,
        "lib/utils.py": "class _LazyModule: ...\ndef define_import_structure(file): ...",
        "lib/core.py": "class Model: ...\n__all__ = ['Model']",
        "lib/extra.py": "from base import gone\nclass Tool: ...\n__all__ = ['Tool']",
    }
    return package("lib", files), package("base", "")


@pytest.mark.parametrize("init", [LAZY, ATTACHED, SCANNED], ids=["table", "attach", "scanned"])
@pytest.mark.parametrize(("name", "missing"), [("Model", []), ("Tool", ["base.gone"]), ("Other", ["lib.Other"])])
def test_a_lazy_module_imports_only_what_is_asked_for(init, name, missing):
    assert errors(package("app", f"from lib import {name}"), *lazy_library(init)) == missing


def test_a_broken_lazy_export_is_an_error_in_what_the_user_asked_for():
    [fault] = report_of(site_of(*lazy_library(LAZY)), ["lib"]).breaks
    assert (fault.is_error, fault.entry, fault.file, fault.line) == (True, "lib:Tool", "lib/extra.py", 1)
    assert report_of(site_of(*lazy_library(LAZY)), ["base"]).breaks == ()


def test_every_break_is_reported_once_with_its_place():
    app = package("app", "import base\n\nfrom base import (\n    one,\n)\nbase.two")
    report = report_of(site_of(app, package("base", ""), package("user", "import app")))
    assert [(fault.missing, fault.line) for fault in report.breaks] == [("base.one", 4), ("base.two", 6)]


def test_annotations_are_evaluated_unless_postponed():
    code, base = "import base\ndef f(x: base.gone):\n    pass", package("base", "")
    assert errors(package("app", code), base) == ["base.gone"]
    assert errors(package("app", f"from __future__ import annotations\n{code}"), base) == []
    assert errors(package("app", code), base, python="3.14") == []


@pytest.mark.parametrize(("version", "missing"), [("1.9", []), ("1.10", ["base.gone"])])
def test_a_version_test_is_decided_from_the_lock(version, missing):
    code = """
        import importlib.metadata
        from packaging import version
        if version.parse(importlib.metadata.version("base")) >= version.parse("1.10"):
            from base import gone
    """
    packaging = package("packaging", {"packaging/__init__.py": "", "packaging/version.py": ""})
    assert errors(package("app", code), package("base", "", version), packaging) == missing


@pytest.mark.parametrize(("platform", "missing"), [("linux", []), ("windows", ["colours"])])
def test_a_platform_test_is_decided_from_the_target(platform, missing):
    assert (
        errors(package("app", "import sys\nif sys.platform == 'win32':\n    import colours"), platform=platform)
        == missing
    )


def test_an_import_that_a_guard_skips_leaves_its_name_unbound():
    code = (
        "import importlib.util\nif importlib.util.find_spec('base'):\n    from base import nn\nclass A(nn.Module): ..."
    )
    assert errors(package("app", code)) == ["nn"]
    assert errors(package("app", code), package("base", "nn = object()")) == []


def test_modules_that_python_has_dropped():
    assert errors(package("app", "import imp"), python="3.11") == []
    assert errors(package("app", "import imp"), python="3.12") == ["imp"]
    assert errors(package("app", "import cgi"), package("legacy-cgi", {"cgi.py": ""}), python="3.13") == []
    shim = package("setuptools", {"_distutils_hack/__init__.py": "", "setuptools/__init__.py": ""})
    assert errors(package("app", "import distutils.core"), shim) == []


def test_pkg_resources_needs_a_setuptools_that_has_it():
    app = package("app", "import pkg_resources")
    assert errors(app) == errors(app, package("setuptools", ""), python="3.10") == ["pkg_resources"]
    assert errors(app, package("setuptools", {"pkg_resources/__init__.py": ""})) == []
    [fault] = report_of(site_of(app, python="3.10")).breaks
    assert fault.unsure


@pytest.mark.parametrize(
    "files",
    [
        {"ns/one/__init__.py": "x = 1"},
        {"base-1.0.data/purelib/ns/one.py": "x = 1"},
        {"base.pth": "inner/lib", "inner/lib/ns/one.py": "x = 1"},
        {"ns/one.cpython-312-x86_64-linux-gnu.so": b""},
        {"ns/one.py": "def broken(:"},
    ],
    ids=["namespace", "data-folder", "pth", "compiled", "unparsable"],
)
def test_layouts(files):
    assert errors(package("app", "from ns.one import x"), package("base", files), package("b", {"ns/two.py": ""})) == []


@pytest.mark.parametrize(("binary", "missing"), [(b"kept", ["base.gone"]), (b"kept gone", []), (b"packed", [])])
def test_a_stub_is_believed_only_if_the_binary_agrees(binary, missing):
    base = package("base", {"base.abi3.so": binary, "base.pyi": "def kept(): ..."})
    assert errors(package("app", "from base import kept, gone"), base) == missing


def test_an_adapter_is_no_copy_of_the_package_that_it_is_named_after():
    files = {"lib.pth": "import os", "lib/__init__.py": "import lib.board", "lib/board/__init__.py": "import board"}
    assert errors(package("lib", files)) == ["board"]
    assert errors(package("lib", files | {"lib/vendored/board.py": ""})) == []


def test_the_files_inside_setuptools_hide_no_missing_package():
    files = {"distutils-precedence.pth": "import os", "setuptools/_distutils/compat/numpy.py": ""}
    assert errors(package("app", "import numpy"), package("setuptools", files)) == ["numpy"]


def test_a_shared_namespace_may_lack_a_member():
    mine = package("mine", {"ns/mine/__init__.py": "import ns.other\nimport ns.absent"})
    assert errors(mine, package("other", {"ns/other/__init__.py": ""})) == ["ns.absent"]


def test_an_sdist_is_followed_but_may_build_more_than_it_holds():
    files = {"app-1.0/src/app/__init__.py": "from ._built import x\nfrom base import gone", "app-1.0/setup.py": "1/0"}
    app = package("app", files, needs_build=True)
    assert errors(app, package("base", ""), package("user", "import app._built")) == ["base.gone"]


def test_what_cannot_be_read_is_counted_as_unchecked():
    report = report_of(site_of(package("app", "from base import x"), Distribution("base", "1")))
    assert (report.breaks, report.coverage.names_unchecked, report.coverage.unread) == ((), 2, ("base",))


@pytest.mark.parametrize(("version", "missing"), [("2.3.1+cpu", ["torch.rms_norm"]), ("2.6.0", []), ("2.3.0a0+g1", [])])
def test_the_api_history_answers_for_torch(version, missing):
    assert errors(package("app", "import torch\ntorch.rms_norm, torch.int8"), Distribution("torch", version)) == missing


def test_a_torch_newer_than_the_history_is_read():
    files = {
        "torch/__init__.py": "from . import optim",
        "torch/optim/__init__.py": "from .adam import Adam",
        "torch/optim/adam.py": "class Adam: ...",
    }
    app = package("app", "import torch\ntorch.optim.Adam\nif torch.__version__ > '9.0':\n    torch.optim.Gone")
    assert errors(app, package("torch", files, "10.0")) == ["torch.optim.Gone"]


def test_dtypes_that_the_stubs_omit_are_read_from_the_header():
    files = {
        "torch/__init__.py": "from torch._C import *",
        "torch/_C.abi3.so": b"",
        "torch/_C/__init__.pyi": "int8: dtype",
        "torch/_C/_VariableFunctions.pyi": "",
        "torch/include/c10/core/ScalarType.h": "_(int8_t, Char) /* 1 */ _(dummy<1>, UInt1) /* 30 */",
    }
    app = package("app", "import torch\ntorch.int8, torch.uint1, torch.other, torch.int1")
    assert errors(app, package("torch", files, "10.0")) == ["torch.int1"]


def test_no_code_is_run_and_endless_code_ends(tmp_path):
    code = f"""
        open({str(tmp_path / "ran")!r}, "w")
        def f(s):
            return f(s + s) + f(s + s) + f(s + s) + f(s + s)
        f("x" * 10**12), f("xx")
        while True:
            pass
    """
    assert errors(package("app", code)) == []
    assert not (tmp_path / "ran").exists()


def test_only_the_folders_that_are_reached_are_fetched_and_only_once(tmp_path, monkeypatch):
    monkeypatch.setattr(distributions, "BATCH_BYTES", 40)
    sources = {"app/__init__.py": "import app.near.a", "app/near/a.py": "from . import b", "app/near/b.py": ""}
    files = MemoryFiles(sources | {"app/far/c.py": "#" * 50})
    for _ in range(2):
        app = Distribution("app", "1", lambda: files, store=Cache(tmp_path), key="hash")
        assert report_of(site_of(app)).coverage.modules == 3
    assert [sorted(batch) for batch in files.batches] == [["app/__init__.py"], ["app/near/a.py", "app/near/b.py"]]


@pytest.mark.parametrize("name", ["argparse", "typing", "inspect", "_pydecimal"])
def test_an_outline_keeps_every_statement_on_its_line(name):
    import ast
    import importlib.util
    from pathlib import Path

    source = Path(importlib.util.find_spec(name).origin).read_bytes()
    outline, whole = Outline.of(source), ast.parse(source).body
    assert len(outline.packed[0]) < len(source) / 2
    assert [(type(node), node.lineno) for node in outline.parse()] == [(type(node), node.lineno) for node in whole]
    for cut, full in zip(outline.parse(), whole, strict=True):
        uncut = None if outline.was_cut(cut.lineno) else cut
        if isinstance(cut, ast.FunctionDef) and (body := outline.function(cut.lineno, uncut).body):
            assert list(map(ast.dump, body)) == list(map(ast.dump, full.body))


@pytest.mark.parametrize(("extension", "missing"), [("app/core.abi3.so", []), ("app/other.abi3.so", ["cython"])])
def test_the_source_of_an_extension_needs_no_cython(extension, missing):
    source = "import cython\nfrom cython.cimports import codec\n@cython.cclass\nclass Frame: ...\n"
    files = {"app/__init__.py": "from . import core", "app/core.py": source, extension: b""}
    assert errors(package("app", files)) == missing
