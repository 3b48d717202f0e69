"""What only the PyTorch index has, and what a user's own sources have instead."""

import pytest
from kit.index import Wheel, serve
from kit.project import closed_port
from kit.torch_index import folders, rocm_sdk, torch_wheel

H100 = "--gpu h100 --driver 580.95.05"
LATER = "--exclude-newer 2027-01-01"


def add(pytorch, *releases):
    for folder, wheels in folders(versions=releases, pythons=("3.11",), dependencies=False).items():
        pytorch.add(folder, *wheels)


@pytest.mark.parametrize("backend", ["rocm7.14", "rocm10.0"])
def test_rocm_is_locked_from_its_sdist(project, lock, pytorch, pypi, backend):
    add(pytorch, "2.15.0")
    pypi.add("simple", Wheel("rocm", "0.1.0"))
    lock("torch", f"--gpu mi300x --torch-backend {backend} {LATER}").expect(0)
    version = f"{backend.removeprefix('rocm')}.0"
    assert {project.pins[name] for name in ("rocm", "rocm-sdk-core", "rocm-sdk-device-gfx942")} == {version}
    assert not [path for path in pypi.requests if "rocm" in path]


@pytest.mark.parametrize("requirements", ["torch", "kernels\ntorch"])
def test_a_nightly_brings_the_triton_that_only_its_index_has(project, lock, pytorch, requirements):
    pytorch.add("whl/nightly/cu128", torch_wheel("2.8.0.dev20250601", "cu128", requires=["triton==3.4.0+git11ec6354"]))
    pytorch.add("whl/nightly", Wheel("triton", "3.4.0+git11ec6354"))
    lock(requirements, f"{H100} --torch-channel nightly").expect(0)
    assert project.pins["triton"] == "3.4.0+git11ec6354"
    assert f"{pytorch.url}/whl/nightly/cu128/triton/" in project.read()


@pytest.mark.parametrize(("needed", "from_pytorch"), [("3.3.1", True), ("2", False)])
def test_triton_comes_from_the_default_index_if_it_can(project, lock, pytorch, needed, from_pytorch):
    pytorch.folders["whl/cu128"] = []
    pytorch.add("whl/cu128", torch_wheel("2.7.1", "cu128", requires=[f"triton=={needed}"]))
    pytorch.add("whl", Wheel("triton", needed))
    lock("triton\ntorch", f"{H100} --torch-backend cu128").expect(0)
    assert project.pins["triton"] == needed
    assert (f"triton @ {pytorch.url}/whl/triton-" in project.read()) == from_pytorch


def test_a_vendors_index_has_torch_and_its_rocm(project, lock, pytorch):
    with serve({"amd": [torch_wheel("2.12.0", "rocm7.14.0", requires=["rocm==7.14.0"]), *rocm_sdk("7.14.0")]}) as amd:
        lock("torch==2.12.0+rocm7.14.0", f"--gpu mi300x --index-url {amd.url}/amd {LATER}").expect(0)
    assert project.pins["rocm-sdk-core"] == "7.14.0"
    assert pytorch.url not in project.read()


def test_a_folder_has_torch_and_its_triton(project, lock, pytorch):
    torch_wheel("2.7.1", "rocm6.3", requires=["pytorch-triton-rocm==3.3.1"]).save(project.path / "wheels")
    Wheel("pytorch-triton-rocm", "3.3.1").save(project.path / "wheels")
    lock("--no-index\n-f wheels\ntorch==2.7.1", "--gpu mi300x --rocm 6.3").expect(0)
    assert project.pins == {"torch": "2.7.1+rocm6.3", "pytorch-triton-rocm": "3.3.1"}
    assert pytorch.requests == []


def test_a_labelled_wheel_is_sought_on_the_vendors_index(project, lock, pytorch):
    triton = Wheel("triton", "3.3.1+xpu")
    with serve({"vendor": [triton]}) as vendor:
        indexes = f"--extra-index-url {vendor.url}/vendor\n--extra-index-url {pytorch.url}/whl/xpu"
        lock(f"{indexes}\ntriton==3.3.1+xpu\ntorch", "--gpu xpu").expect(0)
    assert triton.sha256 in project.read()


@pytest.fixture
def recommenders(pypi, pytorch):
    versions = ("1.0.0", "1.1.0", "1.2.0", "1.40.0")
    pypi.add("simple", *(Wheel("fbgemm-gpu", version) for version in versions))
    pypi.add("simple", *(Wheel("torchrec", version, ["fbgemm-gpu", "torch"]) for version in versions))
    pytorch.add("whl/cpu", Wheel("fbgemm-gpu", "1.1.0+cpu"))


@pytest.mark.usefixtures("recommenders")
@pytest.mark.parametrize(
    ("torch", "options", "expected"),
    [
        ("torch", H100, ("2.7.1", "1.2.0", "1.2.0")),
        ("torch==2.5.1", H100, ("2.5.1", "1.0.0", "1.0.0")),
        ("torch", "--gpu none", ("2.6.0+cpu", "1.1.0+cpu", "1.1.0")),
    ],
)
def test_fbgemm_and_torchrec_go_with_one_torch_and_backend(project, lock, torch, options, expected):
    lock(f"{torch}\ntorchrec", options).expect(0)
    assert tuple(project.pins[name] for name in ("torch", "fbgemm-gpu", "torchrec")) == expected


@pytest.fixture
def attention(pypi, pytorch):
    pypi.add("simple", Wheel("torch", "2.10.0"), Wheel("torch", "2.11.0"), Wheel("mslk", "0.0.0"))
    pypi.add("simple", Wheel("xformers", "0.0.36", ["torch>=2.10", "mslk"]), Wheel("xformers", "0.0.35", ["torch"]))
    pytorch.add("whl/cu128", Wheel("mslk", "1.0.0+cu128"))


@pytest.mark.usefixtures("attention")
def test_xformers_gets_the_mslk_of_its_torch(project, lock):
    lock("torch\nxformers", f"{H100} {LATER}").expect(0)
    assert project.pins == {"torch": "2.10.0", "xformers": "0.0.36", "mslk": "1.0.0+cu128"}


@pytest.mark.usefixtures("attention")
def test_without_the_index_xformers_keeps_its_own_kernels(project, lock):
    project.env["ACCELRES_TORCH_INDEX_URL"] = closed_port()
    lock("torch==2.10.0\nxformers", f"{H100} {LATER}").expect(0)
    assert project.pins == {"torch": "2.10.0", "xformers": "0.0.35"}
    lock("mslk", f"{H100} {LATER}").expect(1, "mslk 0.0.0 is empty")


def test_the_driver_warning_names_a_package_that_it_affects(lock):
    old_minor = "--gpu a100 --driver 535.104.05"
    assert "driver-minor-version" not in lock("torch==2.6.0", old_minor).expect(0).text
    lock("vllm", old_minor).expect(0, "driver-minor-version vllm 0.8.2", "550.54.14")
