"""A default index, the PyTorch index and every host of prebuilt wheels, as stand-ins with tiny wheels."""

import sys

import pytest
from kit.environments import Venv, buildable
from kit.hosts import TAG, Renamed, serve_hosts
from kit.index import Wheel, serve
from kit.torch_index import CATALOGUE, folders, torch_wheel

from accelres.model.target import Platform

PYTHON = f"3.{sys.version_info.minor}"
TORCH = ("2.5.1", "2.6.0", "2.8.0", "2.9.1", "2.11.0")


def public():
    for version in TORCH:
        backend = CATALOGUE.pypi_build(version, Platform.parse("linux")).backend
        wheel = torch_wheel(version, backend, labelled=False)
        wheel.uploaded = CATALOGUE.release_date("torch", version)
        yield wheel
    sources = {"flash-attn": ("2.7.4.post1", "2.8.3"), "torch-scatter": ("2.1.2",), "mmcv": ("2.1.0", "2.2.0")}
    for name, versions in (sources | {"natten": ("0.21.0",), "kernels": ("1.0",)}).items():
        yield from (buildable(name, version, ["torch"], ["torch"]) for version in versions)
    for version, torch in {"0.14.0": "2.9.1", "0.15.0": "2.9.1", "0.24.0": "2.11.0", "0.25.0": "2.11.0"}.items():
        yield Wheel("vllm", version, [f"torch=={torch}"], "cp38-abi3-manylinux_2_28_x86_64")
    yield Wheel("sglang-kernel", "0.4.4", ["torch==2.11.0"], TAG)
    yield from (Wheel("flashinfer-python", version, ["torch"]) for version in ("0.6.15", "0.6.16"))
    yield from (Wheel("einops", "0.8.0"), Wheel("trainer", "1.0", ["flash-attn"]))


def built_for(name, text):
    return {f"{name.replace('-', '_')}/built_for": text}


def flash_attn(version, torch, abi):
    label = f"cu12torch{torch}cxx11abi{abi}"
    return Renamed("flash-attn", version, ["torch", "einops"], TAG, built_for("flash-attn", torch), label=label)


def rocm_stack(release, label, torch, hip):
    """As tools/vllm-rocm/pin_rocm_dependencies.py pins it."""
    own = [
        Wheel("torch", torch, ["triton"], TAG, torch_wheel(torch.partition("+")[0], hip).files),
        Wheel("triton", "3.5.1+gitf0b55c07", [], TAG),
        Wheel("flash-attn", "2.8.3", ["torch", "einops"], TAG, built_for("flash-attn", hip)),
        Wheel("amdsmi", "26.1.0+5df6c765"),
    ]
    return {label: [Wheel("vllm", f"{release}+{label}", [f"{w.name}=={w.version}" for w in own], TAG), *own]}


def publish(hosts):
    for version, day, series in (("2.7.4.post1", "2025-01-30", "2.5 2.6"), ("2.8.3", "2025-08-14", "2.6 2.8")):
        wheels = [flash_attn(version, torch, abi) for torch in series.split() for abi in ("TRUE", "FALSE")]
        hosts.github("Dao-AILab/flash-attention", f"v{version}", wheels, day=day)
    pins = {torch: [f"torch=={torch}.*"] for torch in ("2.8", "2.9")}
    hosts.astral("cu128", [Wheel("flash-attn", f"2.8.3+cu.12.8.torch.{torch}", pins[torch], TAG) for torch in pins])
    default = [Wheel("vllm", "0.24.0", ["torch==2.11.0"], TAG)]
    variants = {"cu129": "torch==2.11.0", "cpu": "torch==2.11.0+cpu"}
    labelled = {name: [Wheel("vllm", f"0.24.0+{name}", [torch], TAG)] for name, torch in variants.items()}
    hosts.vllm("0.24.0", {"": default, "cu130": default, **labelled})
    hosts.vllm("rocm/0.15.0", rocm_stack("0.15.0", "rocm700", "2.9.1+git8907517", "rocm7.0"))
    hosts.vllm("rocm/0.24.0", rocm_stack("0.24.0", "rocm723", "2.11.0+git6bbd260", "rocm7.2"))
    hosts.sglang("cu129", [Wheel("sglang-kernel", "0.4.4+cu129", ["torch==2.11.0"], TAG)])
    hosts.flashinfer("cu130", [Wheel("flashinfer-jit-cache", "0.6.15+cu130", [], TAG)])
    hosts.flashinfer("", [Wheel("flashinfer-cubin", version) for version in ("0.6.15", "0.6.16")])
    hosts.natten([Wheel("natten", "0.21.0+torch280cu128", [], TAG)])
    for backend in ("cpu", "cu126", "cu128"):
        hosts.pyg(f"2.8.0+{backend}", [Wheel("torch-scatter", f"2.1.2+pt28{backend}", [], TAG)])
    for torch in ("2.5", "2.6"):
        hosts.mmcv("cu124", f"{torch}.0", [Wheel("mmcv", "2.2.0", [], TAG, built_for("mmcv", torch))])


@pytest.fixture
def hosts():
    with serve_hosts() as server:
        publish(server)
        yield server


@pytest.fixture
def indexes():
    with serve({"simple": public(), **folders(versions=TORCH, pythons=(PYTHON,), dependencies=False)}, json=True) as it:
        yield it


@pytest.fixture
def lock(project, indexes, hosts):
    """Write the requirements, which commas separate, and lock them for this Python."""
    project.use_index(f"{indexes.url}/simple")
    project.env |= {"ACCELRES_TORCH_INDEX_URL": f"{indexes.url}/whl", "ACCELRES_PREBUILT_MIRROR": hosts.url}

    def run(requirements, options="--prebuilt publishers", gpu="h100 --driver 580.95.05", glibc="2_35"):
        project.write("requirements.in", requirements.replace(", ", "\n") + "\n")
        return project.run(f"lock requirements.in --gpu {gpu} --python-platform x86_64-manylinux_{glibc} {options}")

    return run


@pytest.fixture
def venv(project, indexes, lock, pip_folder, pip_version):
    if sys.platform != "linux":
        pytest.skip("the tiny wheels stand for those of Linux")
    return Venv.create(project, indexes, pip_folder(pip_version))
