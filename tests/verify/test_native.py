import sys
import threading

import pytest
from kit.sites import errors, package, report_of, shared_library, site_of

from accelres.verify.native import elf
from accelres.verify.wording import readable

KEPT, GONE, GPU = "_ZN2at4_ops3add4callEv", "_ZN2at4_ops3old4callEv", "_ZN2at4cuda6handleEv"
LINKED = ["libc10.so", "libtorch_cpu.so", "libc.so.6"]
MODULE = "ext/_C.abi3.so"
LOADER = """
from pathlib import Path
import torch
for file in Path(__file__).parent.glob("_C*.so"):
    torch.ops.load_library(file)
"""


def torch(version="9.0", gpu=True, python=b""):
    libraries = {"libc10.so": shared_library(), "libtorch_cpu.so": shared_library(exports=[KEPT])}
    libraries |= {"libtorch_cuda.so": shared_library(exports=[GPU]), "libc10_cuda.so": shared_library()} if gpu else {}
    libraries["libtorch_python.so"] = shared_library() + python
    files = {f"torch/lib/{name}": data for name, data in libraries.items()}
    return package("torch", {"torch/__init__.py": "", **files}, version)


def extension(imports=(), needed=(), init="from . import _C", requires=("torch",), more=None, **library):
    files = {"ext/__init__.py": init, MODULE: shared_library([*LINKED, *needed], imports, **library), **(more or {})}
    return package("ext", files, requires=requires)


@pytest.mark.parametrize("gnu_hash", [False, True])
@pytest.mark.parametrize("head", [2**20, 0])
def test_the_tables_are_read_from_a_stream(gnu_hash, head, monkeypatch):
    monkeypatch.setattr(elf, "_HEAD_BYTES", head)
    data = shared_library(["libc.so.6"], ["needs"], ["one", "two"], ["optional"], gnu_hash=gnu_hash)
    library = elf.read_library(lambda: (data[start : start + 7] for start in range(0, len(data), 7)))
    assert library == (["libc.so.6"], ["needs"], ["one", "two"])


def test_a_damaged_library_is_no_library():
    data = shared_library(["libc.so.6"], ["needs"])
    assert all(elf.read_library(lambda end=end: iter([data[:end]])) is None for end in range(len(data)))


@pytest.mark.skipif(sys.platform != "linux", reason="needs an ELF file")
def test_a_real_extension_is_read():
    from pathlib import Path

    import yaml._yaml

    library = elf.read_library(lambda: iter([Path(yaml._yaml.__file__).read_bytes()]))
    assert "PyInit__yaml" in library.exports
    assert "PyErr_Occurred" in library.imports


def test_every_torch_symbol_must_be_exported():
    assert errors(extension([KEPT, GPU, "malloc"], weak=[GONE]), torch()) == []
    assert errors(extension([KEPT, GONE]), torch()) == [GONE]
    assert readable(GONE) == f"at::_ops::old::call ({GONE})"


@pytest.mark.parametrize(("imports", "missing"), [([KEPT, GPU], []), ([KEPT, GONE], [GONE])])
def test_the_analysis_goes_on_while_torch_is_read(imports, missing, monkeypatch):
    slow, later, reached = torch(), package("later", "x = 1"), threading.Event()
    stream, outline = slow.stream, later.outline
    monkeypatch.setattr(later, "outline", lambda path: reached.set() or outline(path))
    monkeypatch.setattr(slow, "stream", lambda path: stream(path) if reached.wait(30) else pytest.fail("it waited"))
    report = report_of(site_of(extension(imports), slow, later))
    assert ([fault.missing for fault in report.breaks], report.coverage.libraries_checked) == (missing, 1)


def test_a_symbol_may_come_from_another_library():
    sibling = {"ext/libhelp.so": shared_library(exports=[GONE])}
    assert errors(extension([GONE], ["libhelp.so"], more=sibling), torch()) == []
    assert errors(extension([GONE], ["libforeign.so"]), torch()) == []


@pytest.mark.parametrize(("version", "missing"), [("9.0", []), ("9.0+cu126", [GONE]), ("9.1", [GONE])])
def test_an_extension_that_pins_this_very_build_is_not_read(version, missing):
    assert errors(extension([GONE], requires=["torch==9.0"]), torch(version)) == missing


def test_a_library_is_followed_through_load_library():
    assert errors(extension([GONE], init=LOADER, requires=()), torch()) == [GONE]


def test_a_guarded_load_is_only_a_warning():
    guarded = extension([GONE], init="try:\n    from . import _C\nexcept ImportError:\n    pass")
    assert [fault.is_error for fault in report_of(site_of(guarded, torch()), ["ext"]).breaks] == [False]


def test_kernels_that_are_loaded_late_are_still_an_error():
    late = extension([GONE], init="", more={"ext/layers.py": "from . import _C"})
    assert [fault.is_error for fault in report_of(site_of(late, torch()), ["ext"]).breaks] == [True]


def test_numbered_variants_are_left_alone():
    variants = {"ext/op8.so": shared_library(LINKED, [KEPT]), "ext/op9.so": shared_library(LINKED, [GONE])}
    assert report_of(site_of(extension(init="", more=variants), torch())).breaks == ()


def test_the_runtime_must_be_one_that_the_lock_provides():
    runtime = package("cuda-runtime", {"nvidia/lib/libcudart.so.12": b""})
    assert errors(extension(needed=["libcudart.so.12"]), torch(), runtime) == []
    assert errors(extension(needed=["libcudart.so.13"]), torch(), runtime) == ["libcudart.so.13"]
    assert errors(extension(needed=["libcudart.so.13"]), torch(), runtime, cuda_toolkit="13.0") == []
    assert errors(extension(needed=["libamdhip64.so.6"]), torch(), runtime) == ["libamdhip64.so.6"]
    assert errors(extension(needed=["libtorch_cuda.so"]), torch(gpu=False)) == ["libtorch_cuda.so"]


def test_a_torch_built_against_numpy_1():
    old, new = b"numpy.core._multiarray_umath", b"numpy._core._multiarray_umath"
    assert errors(torch(python=old), package("numpy", "", "2.0")) == ["_ARRAY_API"]
    assert errors(torch(python=old), package("numpy", "", "1.26")) == []
    assert errors(torch(python=old + new), package("numpy", "", "2.0")) == []
