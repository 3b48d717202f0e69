import pytest
from kit.index import Wheel, serve
from kit.torch_index import folders, serve_torch

RELEASES = {"2.1.2": "2023-12-14", "2.5.1": "2024-10-29", "2.6.0": "2025-01-29", "2.7.1": "2025-06-04"}
VISION = {"0.20.1": "2.5.1", "0.21.0": "2.6.0", "0.22.1": "2.7.1"}


def public():
    """Real version numbers, so that the catalogue and the companion table apply, in tiny wheels."""
    return [
        *(Wheel("torch", version, ["common"], uploaded=date) for version, date in RELEASES.items()),
        *(Wheel("torchvision", v, [f"torch=={torch}"], uploaded=RELEASES[torch]) for v, torch in VISION.items()),
        Wheel("vllm", "0.2.2", ["torch>=2.1.0"], uploaded="2023-11-19"),
        Wheel("vllm", "0.8.2", ["torch==2.6.0"], uploaded="2025-03-25"),
        Wheel("old-tool", "1", ["torch==2.1.2"], uploaded="2024-01-01"),
        Wheel("kernels", "1", ["triton"], uploaded="2024-01-01"),
        *(Wheel(name, v, uploaded=f"202{v}-01-01") for name in ("common", "lib", "triton") for v in "12"),
        Wheel("app", "1", uploaded="2024-01-01"),
        Wheel("app", "2", ["lib"], uploaded="2024-02-01"),
    ]


@pytest.fixture
def pypi():
    with serve({"simple": public()}, json=True) as index:
        yield index


@pytest.fixture
def pytorch():
    with serve_torch(folders(versions=tuple(RELEASES), pythons=("3.11",), dependencies=False)) as index:
        yield index


@pytest.fixture
def lock(project, pypi, pytorch):
    """Write the requirements, if any are given, and lock them for Python 3.11."""
    project.use_index(f"{pypi.url}/simple")
    project.env["ACCELRES_EXCLUDE_NEWER"] = "2025-07-01"
    project.env |= {"ACCELRES_TORCH_INDEX_URL": f"{pytorch.url}/whl", "ACCELRES_PYTHON_VERSION": "3.11"}

    def run(requirements=None, options="--gpu h100 --driver 580.95.05", platform="x86_64-manylinux_2_31"):
        if requirements is not None:
            project.write("requirements.in", requirements + "\n")
        return project.run(f"lock {options} --python-platform {platform}")

    return run
