"""Calls against signatures. Every case is also given to the real Python, which must agree."""

import subprocess
import sys

import pytest
from kit.sites import package, report_of, site_of

BASE = """
import functools
from dataclasses import dataclass
def plain(a, /, b=0, *, c=0): ...
def loose(**options): ...
def forwarding(**options):
    return plain(1, **options)
def _renaming(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        kwargs.pop("old", None)
        return function(*args, **kwargs)
    return wrapper
@_renaming
def renamed(new=0): ...
class Bare: ...
class Sized:
    def __init__(self, size): ...
    def grow(self, by=1): ...
    @classmethod
    def of(cls, size): ...
    @staticmethod
    def unit(): ...
class Mixin:
    def __init__(self, old=0): ...
class Meta(type):
    def __call__(cls, *args, **kwargs): ...
class Made(metaclass=Meta): ...
class Chosen:
    def __new__(cls, old=0):
        return 1
@dataclass
class Options:
    depth: int = 0
@dataclass
class More(Options):
    width: int = 0
"""
CHILD = "class Child({}):\n    def __init__(self):\n        super().__init__({})\nChild()".format
BREAKS = {
    "base.plain(1, old=1)": ("keyword", "old"),
    "base.plain(a=1)": ("keyword", "a"),
    "base.plain()": ("argument", "a"),
    "base.plain(1, 2, 3)": ("arity", ""),
    "base.plain(1, **{'old': 1})": ("keyword", "old"),
    "base.forwarding(old=1)": ("keyword", "old"),
    "base.renamed(older=1)": ("keyword", "older"),
    "base.Bare(1)": ("arity", ""),
    "base.Sized()": ("argument", "size"),
    "base.Sized(1).grow(old=1)": ("keyword", "old"),
    "base.Sized.of()": ("argument", "size"),
    "base.Sized.unit(1)": ("arity", ""),
    "base.More(old=1)": ("keyword", "old"),
    CHILD("base.Sized", "1, old=1"): ("keyword", "old"),
    CHILD("base.Bare, base.Sized", ""): ("argument", "size"),
}
SOUND = [
    "base.plain(1, 2, c=3)",
    "base.plain(*reversed([1]))",
    "base.loose(old=1)",
    "base.renamed(old=1)",
    "base.Sized.grow(base.Sized(1), 2)",
    "base.Made(old=1)",
    "base.Meta('Name', (), {})",
    "base.Chosen(old=1)",
    "base.More(depth=1, width=2)",
    "try:\n    base.plain(1, old=1)\nexcept TypeError:\n    pass",
    "import inspect\nif 'old' in inspect.signature(base.plain).parameters:\n    base.plain(1, old=1)",
    "base.Sized.__init__ = lambda self, old: None\nbase.Sized(old=1)",
    "def never():\n    base.plain()",
    CHILD("base.Mixin, base.Sized", "old=1"),
]


def outcomes(code, folder):
    (folder / "app.py").write_text(f"import base\n{code}")
    (folder / "base.py").write_text(BASE)
    really = subprocess.run([sys.executable, "-S", "app.py"], cwd=folder, capture_output=True, text=True)
    report = report_of(site_of(package("app", f"import base\n{code}"), package("base", BASE)))
    return really.stderr, [(fault.kind, fault.detail, fault.importer, fault.provider) for fault in report.breaks]


@pytest.mark.parametrize("code", BREAKS)
def test_a_call_that_python_refuses_is_a_break(code, tmp_path):
    said, found = outcomes(code, tmp_path)
    assert "TypeError" in said
    assert found == [(*BREAKS[code], "app", "base")]


@pytest.mark.parametrize("code", SOUND)
def test_a_call_that_python_accepts_raises_no_alarm(code, tmp_path):
    assert outcomes(code, tmp_path) == ("", [])
