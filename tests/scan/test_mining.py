"""The miner, on a tiny package in three releases. Above all it must not call a name missing that may be there."""

from pathlib import Path

import pytest
from kit.index import Wheel

from accelres.index.archives.archive import open_local
from accelres.index.cache import Cache
from accelres.knowledge.api_history import ApiHistory
from accelres.knowledge.api_table import ApiTable

RELEASES = ("1.0", "2.0", "3.0")
ROOT = "from torch._C import *\nfrom torch._C._VariableFunctions import *\nfrom . import lib\n"
DEFINED = "def new(flag): ..."
LIBRARY = "torch/lib/libtorch_python.so"


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    from api_mining.table import Table
    from api_mining.wheels import WheelReader

    def run(*releases):
        reader, table = WheelReader(Cache(tmp_path / "cache")), Table()
        for version, files in zip(RELEASES, releases, strict=False):
            files = {"torch/lib.py": files} if isinstance(files, str) else files
            stubs = dict.fromkeys(("torch/_C/__init__.pyi", "torch/_C/_VariableFunctions.pyi"), "")
            files = {"torch/__init__.py": ROOT, LIBRARY: b"", "torch/lib/libc10.so": b"", **stubs, **files}
            table.add(version, reader.read("torch", open_local(Wheel("torch", version, files=files).save(tmp_path))))
        return table.render()

    return run


def specifier(table, dotted, keyword=None):
    return ApiHistory("torch", ApiTable(table)).specifier(dotted, keyword)


def test_names_come_and_go(mine):
    table = mine("old = 1\ngap = 1", "old = 1\nnew = 1", "new = 1\ngap = 1")
    assert [specifier(table, f"torch.lib.{name}") for name in ("old", "new", "gap")] == ["<3.0", ">=2.0", "!=2.0.*"]


def test_the_table_is_the_same_from_a_warm_cache(mine):
    releases = ("class A:\n    def f(self, a, b): ...", DEFINED)
    assert mine(*releases) == mine(*releases)


@pytest.mark.parametrize(
    ("earlier", "expected"),
    [
        ("", ">=2.0"),
        ('"""Not new yet."""\ndef __getattr__(name):\n    raise AttributeError(name)', ">=2.0"),
        ("new = 1\ndel new", ">=2.0"),
        ("from elsewhere import new", ""),
        ("from elsewhere import *", ""),
        ("try:\n    from elsewhere import new\nexcept ImportError:\n    pass", ""),
        ("def __getattr__(name):\n    if name == 'new':\n        return 1\n    raise AttributeError(name)", ""),
        ("def __getattr__(name):\n    return getattr(other, name)", ""),
        ("for name in names:\n    globals()[name] = 1", ""),
        ("def start():\n    global new\n    new = 1", ""),
        ("import sys\nsys.modules['torch.lib'] = other", ""),
        ("import torch\ntorch.lib.new = 1", ""),
        ("def this is not Python", ""),
    ],
)
def test_a_name_is_missing_only_when_that_is_certain(mine, earlier, expected):
    assert specifier(mine(earlier, DEFINED), "torch.lib.new") == expected


@pytest.mark.parametrize(
    ("earlier", "expected"),
    [
        ("def new(): ...", ">=2.0"),
        ("def new(flag, /): ...", ">=2.0"),
        ("class Base:\n    def __init__(self): ...\nclass new(Base): ...", ">=2.0"),
        ("@dataclass\nclass new:\n    other: int", ">=2.0"),
        ("def new(**options): ...", ""),
        ("@accepts_old_names\ndef new(): ...", ""),
        ("new = make()", ""),
        ("if x:\n class new:\n  def __init__(self, flag): ...\nelse:\n class new:\n  def __init__(self): ...", ""),
        ("class Base:\n    def __init__(self, flag): ...\nclass new(Base): ...", ""),
        ("from elsewhere import Base\nclass new(Base): ...", ""),
    ],
)
def test_a_keyword_is_missing_only_when_that_is_certain(mine, earlier, expected):
    assert specifier(mine(earlier, DEFINED), "torch.lib.new", "flag") == expected


@pytest.mark.parametrize(
    ("first", "second", "certain"),
    [
        ("def new(flag): ...", "def new(flag): ...", ("1.0",)),
        ("def new(): ...", "def new(flag): ...", ()),
        ("class new:\n  def __init__(self): ...", "class new:\n  def __init__(self, flag): ...", ()),
    ],
)
def test_a_keyword_of_one_branch_is_not_certain(mine, first, second, certain):
    history = ApiHistory("torch", ApiTable(mine(f"if x:\n {first}\nelse:\n {second}")))
    assert (history.available("torch.lib.new", "flag"), history.certain("torch.lib.new", "flag")) == (("1.0",), certain)


def test_a_definition_is_followed_when_it_moves(mine):
    moved = {"torch/lib.py": "from ._impl import *", "torch/_impl.py": "def _f(a, b): ...\nnew = _f\n__all__ = ['new']"}
    table = mine("def new(a): ...", moved)
    assert (specifier(table, "torch.lib.new", "a"), specifier(table, "torch.lib.new", "b")) == ("", ">=2.0")


def test_the_binary_outranks_its_stub(mine):
    functions = "torch/_C/_VariableFunctions.pyi"
    stubs = {"torch/_C/__init__.pyi": "float8: dtype", functions: "def add(input): ..."}
    table = mine(
        {LIBRARY: b"\0"},
        {LIBRARY: b"\0add\0torch.float8\0add(Tensor input)\0", functions: stubs[functions]},
        {LIBRARY: b"\0add\0float8\0add(Tensor input, *, Scalar alpha=1)\0", **stubs},
    )
    assert specifier(table, "torch.float8") == ">=2.0"
    assert specifier(table, "torch.add", "alpha") == ">=3.0"
