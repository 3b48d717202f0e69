"""The ways in which some widely used packages hide, withdraw or choose things, each written here in small."""

import pytest
from kit.sites import errors, package, report_of, site_of

NUMPY = """
try:
    __NUMPY_SETUP__
except NameError:
    __NUMPY_SETUP__ = False
if not __NUMPY_SETUP__:
    from ._core import *
    _expired = {"sctypes": "Access dtypes explicitly."}
    def __getattr__(name):
        if name in _expired:
            raise AttributeError(_expired[name])
        raise AttributeError(name)
"""


@pytest.mark.parametrize(
    ("version", "name", "missing"),
    [("1.26.4", "sctypes", True), ("1.26.4", "other", False), ("2.2.6", "other", True), ("2.2.6", "float32", False)],
)
def test_names_that_numpy_withdrew(version, name, missing):
    files = {"numpy/__init__.py": NUMPY, "numpy/_core.abi3.so": b"", "numpy/__init__.pyi": "float32: type"}
    found = errors(package("app", f"import numpy\nnumpy.{name}"), package("numpy", files, version))
    assert found == [f"numpy.{name}"] * missing


RUNTIME = """
MAJOR = {}
class VersionError(Exception): ...
def ValidateProtobufRuntimeVersion(domain, major, location):
    if major > MAJOR:
        raise VersionError(location)
"""
STAMPED = "from google.protobuf import runtime_version as r\nr.ValidateProtobufRuntimeVersion(object(), {}, 'a')\n"
HANDMADE = "from google.protobuf import descriptor\ndescriptor.FieldDescriptor()"


@pytest.mark.parametrize(
    ("code", "major", "refused"),
    [
        (STAMPED.format(5) * 20 + STAMPED.format(6), 5, True),
        (STAMPED.format(6), 6, False),
        (HANDMADE, 4, True),
        (HANDMADE, 3, False),
    ],
    ids=["newer code", "same version", "old code", "old code and runtime"],
)
def test_generated_code_against_the_protobuf_runtime(code, major, refused):
    files = {
        "google/protobuf/__init__.py": "",
        "google/protobuf/runtime_version.py": RUNTIME.format(major),
        "google/protobuf/descriptor.py": "class FieldDescriptor: ...",
        "google/_upb/_message.abi3.so": b"",
    }
    app = package("app", {"app/__init__.py": "from . import a_pb2", "app/a_pb2.py": code})
    breaks = report_of(site_of(app, package("protobuf", files, f"{major}.0"))).breaks
    assert [(each.kind, each.importer, each.provider) for each in breaks] == [
        ("generated", "app", "protobuf")
    ] * refused


def test_a_guard_that_a_default_setting_decides():
    code = """
        import json, os
        def backend():
            folder = os.getenv("APPDEFAULTDIR") if "APPDEFAULTDIR" in os.environ else os.path.expanduser("~/.app")
            name = None
            if "APPBACKEND" in os.environ:
                name = os.environ["APPBACKEND"]
            elif os.path.exists(os.path.join(folder, "config.json")):
                name = json.load(open(folder))
            return name if name in ["one", "two"] else "one"
        if backend() == "one":
            from base import gone
        else:
            from base import also_gone
    """
    assert errors(package("app", code), package("base", "")) == ["base.gone"]


ALIASING = """
import re, sys, types
from .utils import _LazyModule
sys.modules[__name__] = _LazyModule(__name__, __file__, {"core": ["Model"]}, extra_objects=EXTRA)
def _alias(name):
    sys.modules[f"{__name__}.{name}"] = types.ModuleType(name)
    setattr(sys.modules[__name__], name, types.ModuleType(name))
_alias("legacy")
re.escape(__name__)
"""


@pytest.mark.parametrize(
    ("code", "extra", "missing"),
    [
        ("from lib import Model, legacy\nimport lib.legacy", "{}", []),
        ("from lib import Dropped", "{}", ["lib.Dropped"]),
        ("import lib.dropped", "{}", ["lib.dropped"]),
        ("from lib import Dropped", "dict(vars(sys))", []),
    ],
)
def test_a_lazy_table_with_aliases_beside_it(code, extra, missing):
    files = {
        "lib/__init__.py": ALIASING.replace("EXTRA", extra),
        "lib/utils.py": "class _LazyModule: ...",
        "lib/core.py": "Model = 1",
    }
    assert errors(package("app", code), package("lib", files)) == missing
