import pytest
from kit.index import Sdist, Wheel, serve
from kit.project import closed_port
from kit.torch_index import torch_wheel

OLD_DRIVER = "--gpu a100 --driver 470.182.03"


@pytest.mark.parametrize(
    ("requirements", "options", "torch"),
    [
        ("torch", OLD_DRIVER, "2.7.1+cu118"),
        ("torch", "--gpu rtx5090 --driver 570.86.15", "2.7.1+cu128"),
        ("torch", "--gpu none", "2.7.1+cpu"),
        ("torch", "--gpu xpu", "2.7.1+xpu"),
        ("torch", "--gpu mi250 --rocm 6.3", "2.7.1+rocm6.3"),
        ("torch", "--gpu h100 --torch-backend cu121", "2.5.1+cu121"),
        ("torch", "--gpu none --exclude-newer 2025-02-01", "2.6.0+cpu"),
        ("torch==2.5.1+cu118", "--gpu h100", "2.5.1+cu118"),
        ("--extra-index-url https://download.pytorch.org/whl/cu121\ntorch", "--gpu h100", "2.5.1+cu121"),
        ("torch\nvllm", "--gpu h100", "2.6.0"),
    ],
)
def test_the_build_fits(project, lock, requirements, options, torch):
    lock(requirements, options).expect(0, torch)
    assert project.pins["torch"] == torch


def test_the_pytorch_index_is_left_alone_when_pypis_build_fits(project, lock, pytorch):
    lock("torch\ntorchvision").expect(0)
    assert "torch===2.7.1 " in project.read()
    assert pytorch.requests == []


def test_the_family_shares_the_backend_and_is_bound_by_find_links(project, lock, pytorch):
    lock("torchvision", OLD_DRIVER).expect(0)
    assert project.pins == {"torch": "2.7.1+cu118", "torchvision": "0.22.1+cu118"}
    assert f"--find-links {pytorch.url}/whl/cu118/torchvision/" in project.read()


def test_a_wheel_without_a_label_is_bound_by_its_url(project, lock, pytorch):
    lock("torch==2.5.1", "--gpu gh200", "aarch64-manylinux_2_31").expect(0)
    assert f"torch @ {pytorch.url}/whl/cu124/torch-2.5.1-" in project.read()


def test_a_backend_that_the_input_names_is_checked_against_the_target(lock):
    lock("torch==2.5.1+cu121", OLD_DRIVER).expect(1, "requirements.in:1", "driver 525", "hint:")


@pytest.mark.parametrize(("requires", "torch"), [(["torch"], "2.7.1+cu118"), ([], "2.7.1")])
def test_a_labelled_wheel_that_requires_torch_decides_the_cuda_major(project, lock, requires, torch):
    wheel = Wheel("ext", "1+cu118", requires).save(project.path)
    lock(f"torch\n./{wheel.name}").expect(0)
    assert project.pins["torch"] == torch


def test_a_companion_is_held_to_the_torch_and_abi_it_was_built_for(lock):
    lock("vllm==0.2.2\ntorch==2.5.1").expect(1, "vllm 0.2.2 was built for torch", "--ignore-rule vllm-torch")
    lock("vllm==0.2.2\ntorch==2.5.1", "--gpu h100 --no-rules").expect(0)
    lock("vllm==0.8.2", "--gpu h100 --torch-backend cu126 --forget no-rules").expect(1, "C++11 ABI")


def test_a_members_pin_spares_the_torch_releases_between(project, lock, pypi):
    lock("torchvision==0.20.1", "--gpu h100 --driver 580.95.05 --no-rules").expect(0, "2.5.1")
    assert not [path for path in pypi.requests if "torch-2.6.0" in path]


def test_a_gpu_without_kernels_names_the_first_torch_that_has_them(lock):
    lock("torch==2.6.0", "--gpu rtx5090").expect(
        1, "no kernels for sm_120", "torch 2.7.1+cu128 would end this conflict"
    )


def test_rocms_triton_stands_in(project, lock):
    lock("torch\nkernels", "--gpu mi250 --rocm 6.3").expect(0, "--no-deps")
    assert [name for name in project.pins if "triton" in name] == ["pytorch-triton-rocm"]
    lock("kernels", "--gpu mi250 --rocm 6.3").expect(0)
    assert "triton" in project.pins


def test_the_catalogue_stands_in_but_never_costs_hashes(project, lock):
    lock("torch==2.6.0", "--gpu none -o hashed.lock").expect(0)
    hashed = project.read("hashed.lock")
    project.env["ACCELRES_TORCH_INDEX_URL"] = f"{closed_port()}/whl"
    lock("torch\ntorchvision", "--gpu none").expect(0, "no hashes")
    assert project.pins == {"torch": "2.7.1+cpu", "torchvision": "0.22.1+cpu", "common": "2"}
    for options in ("-o hashed.lock", "-o pylock.toml", "--require-hashes"):
        lock(None, f"--gpu none {options}").expect(3, "the catalogue cannot stand in")
    assert project.read("hashed.lock") == hashed


def test_a_reachable_index_outranks_the_catalogue(project, lock):
    with serve({"whl/cpu": [torch_wheel("2.5.1", "cpu")]}, missing=403) as mirror:
        lock("torch", f"--gpu none --torch-index-url {mirror.url}/whl").expect(0)
    assert project.pins["torch"] == "2.5.1+cpu"


def test_a_nightly_is_dated_by_its_version(project, lock, pytorch):
    pytorch.add("whl/nightly/cpu", *(torch_wheel(f"2.8.0.dev2025060{day}", "cpu") for day in "123"))
    lock("torch", "--gpu none --torch-channel nightly --exclude-newer 2025-06-02").expect(0)
    assert project.pins["torch"] == "2.8.0.dev20250602+cpu"
    assert "two months" in project.read()


def test_named_code_is_required_and_nearby_code_gives_way_to_a_pin(lock, project):
    project.write("train.py", "from torch.distributed.fsdp import fully_shard\n")
    lock("torch==2.5.1").expect(0, "train.py:1: warning")
    lock(None, "--scan train.py").expect(1, "train.py:1", "torch>=2.6")
    lock("old-tool", "--feature dtensor --no-scan").expect(
        1, "feature dtensor needs torch>=2.5", "drop --feature dtensor"
    )


def test_a_wheelhouse_of_labelled_builds_needs_no_index(project, lock, pytorch):
    for backend in ("cpu", "cu126"):
        torch_wheel("2.7.1", backend).save(project.path / "wheels")
        Wheel("torchvision", f"0.22.1+{backend}", ["torch==2.7.1"]).save(project.path / "wheels")
    lock("--find-links ./wheels\ntorchvision", "--gpu none").expect(0)
    assert (project.pins, pytorch.requests) == ({"torch": "2.7.1+cpu", "torchvision": "0.22.1+cpu"}, [])


def test_a_mirror_named_in_the_input_is_used(project, lock, pytorch):
    del project.env["ACCELRES_TORCH_INDEX_URL"]
    project.env |= {"HTTPS_PROXY": closed_port(), "NO_PROXY": "127.0.0.1"}
    lock(f"--extra-index-url {pytorch.url}/whl/cu121\ntorch").expect(0, f"from {pytorch.url}/whl/cu121")


def test_what_compiles_at_install_keeps_torch_to_the_toolkits_major(project, lock, pypi):
    pypi.add("simple", Sdist("flash-attn", "2.7.4", ["torch"], uploaded="2025-01-30"))
    lock("torch\nflash-attn", "--gpu a100 --cuda-toolkit 11.8").expect(0, "built against torch")
    assert project.pins["torch"] == "2.7.1+cu118"
    lock(None, "--torch-backend cu126").expect(1, "flash-attn 2.7.4 needs a torch built for CUDA 11")


def test_a_named_backend_is_obeyed_with_a_warning_where_no_gpu_contradicts_it(project, lock):
    lock("torch", "--gpu none --torch-backend cu126").expect(0, "warning torch-fit")
    assert project.pins["torch"] == "2.7.1"
    project.run("check").expect(0)
    lock("torch", "--gpu h100 --torch-backend cpu --allow-torch-change").expect(0, "will not use the H100")
    assert project.pins["torch"] == "2.7.1+cpu"
    lock("torch", "--gpu mi250 --torch-backend cu126").expect(1, "--torch-backend cu126 asks for", "MI250")


def test_a_torch_newer_than_the_catalogue_is_read_from_its_wheel(project, lock, pypi):
    wheel = torch_wheel("9.0.0", "cu134", labelled=False)
    wheel.files["torch/lib/libtorch_python.so"] = b"\0sm_90 sm_100\0"
    wheel.uploaded = "2025-06-30"
    pypi.add("simple", wheel)
    lock("torch", "--gpu h100 --torch-backend pypi").expect(0, "9.0.0 (cu134)")
    lock("torch>=9", "--gpu a100").expect(1, "no kernels for sm_80")


def test_verify_reads_the_family_from_the_pytorch_index(project, lock, pypi):
    uses = {"viewer/__init__.py": "from torchvision import gone\n"}
    pypi.add("simple", Wheel("viewer", "1", ["torchvision"], files=uses, uploaded="2025-01-01"))
    lock("viewer", "--gpu none").expect(0)
    project.run("verify").expect(1, "gone", "torchvision 0.22.1+cpu")


def test_the_summary_blames_the_cause_not_the_companion_that_followed(lock):
    outcome = lock("torchvision", "--gpu a100 --torch-backend cu121").expect(0, "Held: torch")
    assert "cu121 build" in outcome.out
    assert "torchvision 0.20.1 needs" not in outcome.out
