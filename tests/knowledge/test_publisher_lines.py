"""vllm's own builds, named in the requirements by address or by index."""

from kit.index import Wheel, serve
from kit.torch_index import folders, torch_wheel

PLATFORM = "x86_64-manylinux_2_35"
OPTIONS = f"--python-version 3.12 --python-platform {PLATFORM}"


def test_a_cuda_12_wheel_gets_a_cuda_12_torch(project):
    wheel = Wheel("vllm", "0.24.0+cu129", ["torch==2.11.0"], "cp38-abi3-manylinux_2_28_x86_64")
    project.write("requirements.in", f"vllm @ {wheel.save(project.path / 'wheels').as_uri()}")
    default = [torch_wheel("2.11.0", "cu130", labelled=False)]
    with serve({"simple": default, **folders(versions=("2.11.0",), dependencies=False)}) as server:
        project.use_index(f"{server.url}/simple")
        project.run(f"lock --gpu a100 --driver 575.57.08 {OPTIONS} --torch-index-url {server.url}/whl").expect(0)
    assert project.pins == {"vllm": "0.24.0+cu129", "torch": "2.11.0+cu129"}
    project.run("check --strict").expect(0)


def test_a_rocm_index_supplies_its_own_torch_too(project):
    own_torch = Wheel("torch", "2.9.1+git8907517", files=torch_wheel("2.9.1", "rocm7.0").files)
    publisher = [Wheel("vllm", "0.15.0+rocm700", ["torch==2.9.1+git8907517"]), own_torch]
    default = [torch_wheel("2.9.1", "cu128", labelled=False), Wheel("vllm", "0.15.0", ["torch==2.9.1"])]
    served = {"simple": default, "rocm/0.15.0/rocm700": publisher, **folders(versions=("2.9.1",), dependencies=False)}
    with serve(served) as server:
        project.use_index(f"{server.url}/simple")
        project.write("requirements.in", f"--extra-index-url {server.url}/rocm/0.15.0/rocm700\nvllm==0.15.0+rocm700")
        project.run(f"lock --gpu mi300x --rocm 7.0 {OPTIONS} --torch-index-url {server.url}/whl").expect(0)
    assert project.pins == {"vllm": "0.15.0+rocm700", "torch": "2.9.1+git8907517"}
    project.run("check --strict").expect(0)
