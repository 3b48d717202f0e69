"""Releases, drivers and backends that came out after the tables were made."""

import pytest
from kit.index import Wheel, serve
from kit.torch_index import torch_wheel

H100 = "--gpu h100 --driver 580.95.05"
LATER = "--exclude-newer 2099-01-01"
BANNER = """| NVIDIA-SMI 700.10     Driver Version: 700.10     CUDA Version: {}     |
|   0  NVIDIA H100 80GB HBM3          On  |   00000000:07:00.0 Off |    0 |
"""


def torch(version, cuda, kernels="sm_80 sm_90"):
    files = {
        "torch/version.py": f"__version__ = '{version}'\ncuda = '{cuda}'\nhip = None\n",
        "torch/lib/libtorch_python.so": f"\0{kernels}\0",
    }
    return Wheel("torch", version, files=files, uploaded="2090-01-01")


def xformers(version, cuda):
    files = {"xformers/_C.so": f"\0libtorch_cuda.so\0libcudart.so.{cuda}\0"}
    return Wheel("xformers", version, ["torch"], files=files, uploaded="2090-01-01")


def test_a_new_gpu_is_judged_by_the_wheel_itself(project, lock, pypi):
    pypi.add("simple", torch("2.90.0", "13.0", "sm_120 sm_190"), torch("2.91.0", "13.0", "sm_90 sm_120"))
    result = lock("torch", f"--gpu sm_190 --driver 580.95.05 --torch-backend pypi {LATER}").expect(0)
    assert project.pins["torch"] == "2.90.0" and "Assumed" not in result.text


def test_a_wheel_that_lists_no_kernels_is_assumed_to_have_those_of_the_last_known(lock, pypi):
    pypi.add("simple", torch("2.90.0", "13.0", kernels=""))
    lock("torch", f"{H100} {LATER}").expect(0, "that this build has the kernels of")
    lock("torch>=2.90", f"--gpu sm_50 --torch-backend pypi {LATER}").expect(1, "if it is built like")


def test_a_new_companion_must_share_the_cuda_that_a_new_torch_was_read_to_have(project, lock, pypi):
    pypi.add("simple", torch("2.90.0", "13.0"), xformers("0.9.0", 13), xformers("0.9.1", 12))
    lock("torch==2.90.0\nxformers", f"{H100} --torch-backend pypi {LATER}").expect(0)
    assert project.pins["xformers"] == "0.9.0"


@pytest.mark.parametrize(("limit", "version"), [("13.6", "2.90.0"), ("14.0", "2.91.0")])
def test_the_banner_of_an_unknown_driver_limits_cuda(project, lock, pypi, limit, version):
    pypi.add("simple", torch("2.90.0", "13.0"), torch("2.91.0", "14.0"))
    project.write("smi.txt", BANNER.format(limit))
    lock("torch", f"--profile smi.txt --torch-backend pypi {LATER} -o requirements.lock").expect(0)
    assert project.pins["torch"] == version
    project.run(f"lock --check {LATER}").expect(0)


def test_a_new_backend_is_found_on_the_index(project, lock, pypi, pytorch):
    pypi.add("simple", torch("2.90.0", "14.0"))
    wheel = torch("2.90.0+cu139", "13.9")
    pytorch.add("whl/cu139", wheel)
    pytorch.add("whl", wheel)
    lock("torch", f"{H100} {LATER}").expect(0)
    assert project.pins["torch"] == "2.90.0+cu139"


def test_a_labelled_triton_is_found_on_the_users_index(project, lock, pytorch):
    pytorch.folders["whl/xpu"] = []
    pytorch.add("whl/xpu", torch_wheel("2.7.1", "xpu", requires=["pytorch-triton-xpu==3.3.1+git0a1b"]))
    with serve({"vendor": [Wheel("pytorch-triton-xpu", "3.3.1+git0a1b")]}) as vendor:
        lock(f"--extra-index-url {vendor.url}/vendor\ntorch==2.7.1", "--gpu xpu").expect(0)
    assert project.pins["pytorch-triton-xpu"] == "3.3.1+git0a1b"


def test_variant_markers_are_those_of_a_plain_wheel(project, lock, pypi):
    needs = ['lib; "nvidia" in variant_namespaces', "common; 'a :: b' not in variant_features and variant_label == ''"]
    pypi.add("simple", Wheel("fast", "1", [*needs, 'app; variant_label == "cu13"'], uploaded="2024-01-01"))
    lock("fast").expect(0)
    assert project.pins.keys() == {"fast", "common"}


def test_a_release_with_only_variant_wheels_says_so(lock, pypi):
    pypi.add("simple", Wheel("fast", "1", tag="py3-none-any-cu13", uploaded="2024-01-01"))
    lock("fast==1").expect(1, "variant wheels")
