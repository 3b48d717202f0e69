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


def test_a_decorator_may_export_what_it_registers():
    registry = """
        import sys
        def register(function):
            sys.modules[function.__module__].__all__.append(function.__name__)
            return function
    """
    nets = "from .registry import register\n__all__ = ['Net']\nNet = inner = 1\n@register\ndef tiny(): ..."
    files = {"zoo/__init__.py": "from .nets import *", "zoo/nets.py": nets, "zoo/registry.py": registry}
    app = package("app", "import zoo\nzoo.Net, zoo.tiny\nzoo.inner")
    assert errors(app, package("zoo", files)) == ["zoo.inner"]


@pytest.mark.parametrize(
    ("loader", "missing"), [("def fill(module, name): setattr(module, name, 1)", []), ("", ["cv.utils.dump"])]
)
def test_a_loader_may_fill_its_modules_from_its_extension(loader, missing):
    files = {"cv/__init__.py": loader, "cv/cv.abi3.so": b"", "cv/utils/__init__.py": ""}
    assert errors(package("app", "from cv.utils import dump"), package("cv", files)) == missing


@pytest.mark.parametrize("version", ["1.7.1", "2.9.1"])
def test_the_tensor_types_that_torchs_core_makes(version):
    files = dict.fromkeys(("torch/__init__.py", "torch/cuda/__init__.py", "torch/sparse/__init__.py"), "")
    app = package("app", "import torch\ntorch.cuda.FloatTensor, torch.sparse.LongTensor\ntorch.sparse.gone")
    assert errors(app, package("torch", files, version)) == ["torch.sparse.gone"]


@pytest.mark.parametrize(
    ("body", "missing"), [("setattr(sys.modules[cls.__module__], 'Canvas', cls)", []), ("pass", ["plot.agg.Canvas"])]
)
def test_a_decorator_may_set_names_beside_what_it_decorates(body, missing):
    bases = f"import sys\nclass Backend:\n    @staticmethod\n    def export(cls):\n        {body}\n"
    files = {
        "plot/__init__.py": bases,
        "plot/agg.py": "from . import Backend\n@Backend.export\nclass Agg(Backend): ...",
    }
    assert errors(package("app", "from plot.agg import Canvas"), package("plot", files)) == missing
