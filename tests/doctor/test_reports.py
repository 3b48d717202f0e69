import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accelres.doctor.command import diagnose_report
from accelres.model.settings import Settings

FIXTURES = Path(__file__).parents[2] / "fixtures"
REPORTS = FIXTURES / "reports"
RMS_NORM = "AttributeError: module 'torch.nn' has no attribute 'RMSNorm'"
FOREACH = "TypeError: clip_grad_norm_() got an unexpected keyword argument 'foreach'"
NO_NN = "NameError: name 'nn' is not defined"
CONFLICT = "The conflict is caused by:\n "
V100 = "Tesla V100-SXM2-16GB, 580.95.05, 7.0\n"
SAMPLES = [*REPORTS.iterdir(), *(FIXTURES / "hardware").iterdir()]
LINES = sorted({line for file in SAMPLES for line in file.read_text().splitlines()})


@pytest.fixture(scope="module")
def diagnose(tmp_path_factory):
    file = tmp_path_factory.mktemp("doctor") / "pasted.txt"

    def errors(text, **fields):
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        findings = diagnose_report(str(file), Settings(**fields), None).findings
        return [finding for finding in findings if finding.severity == "error"]

    return errors


def told(findings):
    return "\n".join(f"{finding.rule} {finding.cause} {finding.fix}" for finding in findings)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (RMS_NORM, 'run: accelres pip install "torch>=2.4.0"'),
        ("ModuleNotFoundError: No module named 'torch._six'", "torch<2.0"),
        ("ImportError: cannot import name 'fully_shard' from 'torch.distributed.fsdp' (/e/x.py)", "torch>=2.6"),
        ("cannot import name 'DTensor' from 'torch.distributed.tensor'", "torch>=2.5"),
        ("No module named 'torchvision.transforms.functional_tensor'", "torchvision<0.17"),
        ("TypeError: scaled_dot_product_attention() got an unexpected keyword argument 'enable_gqa'", "torch>=2.5"),
        ("TypeError: ReduceLROnPlateau.__init__() got an unexpected keyword argument 'verbose'", "torch<2.7"),
        ("s = ReduceLROnPlateau(o, verbose=1)\n__init__() got an unexpected keyword argument 'verbose'", "torch<2.7"),
        ("TypeError: FullyShardedDataParallel.init() got an unexpected keyword argument 'device_mesh'", "torch>=2.2"),
        (f"nn.utils.clip_grad_norm_(p, foreach=True)\n{FOREACH}", "torch>=2.0"),
        ("Getting requirements to build wheel ... error\nNo module named 'torch'", "--no-build-isolation"),
        ("ModuleNotFoundError: No module named 'torch'", "not installed"),
        (f'File "/e/site-packages/transformers/a.py", line 9, in f\n  m: nn.Module\n{NO_NN}', "transformers"),
        ("AttributeError: 'Module' object has no attribute 'compile'", "torch>=2."),
        (f"{RMS_NORM}\ntorch==2.5.1", "no version change will help"),
        (f"{RMS_NORM}\ntorch==2.4.0a0+07cecf4168.nv24.5", "snapshot"),
        ("AttributeError: module 'torch' has no attribute 'Tensor'", "a torch.py"),
        ("NVIDIA GeForce RTX 5080 with CUDA capability sm_120 is not compatible with the current PyTorch", "2.7"),
        (
            "UserWarning: CUDA initialization: The NVIDIA driver on your system is too old (found version 12040).",
            "12.4",
        ),
        ('File "/e/site-packages/vllm/x.py"\nImportError: libcudart.so.13: cannot open shared object file', "vllm is"),
        ("ImportError: /e/site-packages/fastops/_C.so: undefined symbol: _ZN3c106detail4failERKSs", "pre-C++11"),
        ("torch==2.5.1+cu121\ntorchvision==0.20.1+cpu", "torchvision-backend"),
        ("torch==2.11.0+cu129\nvllm==0.22.0\nnvidia-nccl-cu12==2.28.9", "CUDA 13"),
        ("triton==3.1.0\npytorch-triton-rocm==3.1.0", "one-triton"),
        ("nvidia-nccl-cu12==2.29.3\nnvidia-nccl-cu13==2.29.7", "nvidia-nccl-cu13"),
        (f"{V100}torch==2.11.0\ncuda-toolkit==13.0.2\ntriton==3.6.0", "--torch-backend cu126"),
        ("Uninstalling torch-2.4.0.dev20240520+rocm6.1:\nSuccessfully installed torch-2.6.0", "PyPI's build"),
        ("Uninstalling torch-2.1.0a0+32f93b1:\nSuccessfully installed torch-2.1.0", "from the image"),
        ("Installed 1 package in 9ms\n - torch==2.5.1+cu121\n + torch==2.12.0+cpu", "another kind of hardware"),
        ("m = FSDP(\nTypeError: __init__() got an unexpected keyword argument 'device_mesh'", "torch>=2.2"),
        ("m.load_state_dict(s, assign=1)\nload_state_dict() got an unexpected keyword argument 'assign'", "torch>=2.1"),
        (
            "--> 2 StepLR(o, verbose=1)\n 3 a()\n 4 b()\n\n__init__() got an unexpected keyword argument 'verbose'",
            "torch<2.7",
        ),
        ("TypeError: 'mmap' is an invalid keyword argument for Unpickler()", "torch>=2.1"),
        ("AttributeError: 'Tensor' object has no attribute 'nbytes'", "torch>=2.1"),
        (RMS_NORM.replace(" attribute", " \nattribute"), "torch>=2.4"),
        (RMS_NORM.replace("'", "\\'"), "torch>=2.4"),
        (RMS_NORM.replace("'", "&#39;"), "torch>=2.4"),
        ("AttributeError: module 'torch.distributed' has no attribute 'ReduceOp'", "is_available()"),
        ("/e/site-packages/vllm/_C.so: undefined symbol: _ZN3c106detail4failEv", "pip install -U vllm"),
        ("torch==2.6.0+cu124\ntorchaudio==2.6.0+cpu", 'pip install "torchaudio==2.6.0+cu124"'),
        ("pytorch 2.4.0 py3.10_cuda12.1_0 pytorch\ntorchvision 0.19.0 py310_cpu pytorch", "torchvision-backend"),
        (
            "Collecting torch>=2 (from app)\nUninstalling torch-2.5.1:\nSuccessfully installed torch-2.4.0 vllm-0.6.3",
            "because vllm 0.6.3 requires torch==2.4.0",
        ),
        ("Uninstalling torch-2.5.1+cu121:\nSuccessfully installed torch-2.6.0 vllm-0.8.5", "the one that was chosen"),
        ("x-win_amd64.whl\nUninstalling torch-2.5.1+cu121:\nSuccessfully installed torch-2.6.0", "no GPU support"),
        (
            f"{CONFLICT}The user requested torch>=2.5\n lib 1.0 depends on torch>=2\n srv 0.3 depends on torch==2.4.0",
            "you requested torch>=2.5, and srv 0.3 depends on torch==2.4.0",
        ),
        ("No matching distribution found for torch==2.5.1+cu121", "only on the PyTorch index"),
        ("No matching distribution found for torch==2.6.0+cu121", "never published for cu121"),
    ],
)
def test_names_the_cause(diagnose, text, words):
    assert words in told(diagnose(text))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "AttributeError: 'NoneType' object has no attribute 'split'",
        "mesh = DeviceMesh('cuda', [0, 1])\nKeyError: 'tp'",
        "ModuleNotFoundError: No module named 'torchlight.io'",
        "AttributeError: module 'torch.nn' has no attribute 'NoSuchLayer'",
        "TypeError: Trainer.__init__() got an unexpected keyword argument 'device_mesh'",
        "TypeError: forward() got an unexpected keyword argument 'labels'",
        f"accelerator.clip_grad_norm_(p, foreach=True)\n{FOREACH}",
        f'File "model.py", line 4, in <module>\n  class Net(nn.Module):\n            ^^\n{NO_NN}',
        "torch==2.5.1\nTypeError: ReduceLROnPlateau.__init__() got an unexpected keyword argument 'verbose'",
        "ImportError: /e/site-packages/lxml/etree.so: undefined symbol: xmlFree",
        "torch==2.5.1\ntorchvision==0.20.1\nnumpy==2.1.0\nsympy==1.12\nmpmath==1.4.0",
        "torch==2.11.0\ntorchaudio==2.11.0\ncuda-toolkit==13.0.2\ntriton==3.6.0",
        f"Cell In[3], line 1\n----> 1 class Net(nn.Module): ...\n{NO_NN}",
        f'File "<stdin>", line 1, in <module>\n{NO_NN}',
        "Could not load 'libcudart.so.11.0'; dlerror: libcudart.so.11.0: cannot open shared object file",
        "AttributeError: module 'torch._C' has no attribute 'AliasDb'",
        "TypeError: 'map_to' is an invalid keyword argument for Unpickler()",
        "No matching distribution found for torch==2.5.1",
        f"{CONFLICT}srv 0.3 depends on torch==2.4.0\n srv 0.2 depends on torch==2.3.0\n lib 1.0 depends on torch>=2",
        "Uninstalling torch-2.4.0:\nSuccessfully installed torch-2.5.1",
        "Uninstalling torch-2.5.1+cpu:\nSuccessfully installed torch-2.5.1+cu124",
        (FIXTURES / "hardware" / "collect-env-nvidia.txt").read_text(),
        (FIXTURES / "hardware" / "collect-env-rocm.txt").read_text(),
        (FIXTURES / "hardware" / "collect-env-apple.txt").read_text(),
    ],
)
def test_does_not_guess(diagnose, text):
    assert diagnose(text) == []


def test_a_replaced_torch_is_traced_to_the_package_that_wanted_it(diagnose):
    found = diagnose((REPORTS / "pip-replaces-torch.log").read_text())
    assert [(finding.rule, finding.place.line) for finding in found] == [
        ("torch-replaced", 8),
        ("torchvision-torch", 12),
        ("torch-api", 18),
        ("vllm-backend", 13),
    ]
    assert "because vllm requires torch==2.1.2" in found[0].cause
    assert "vllm 0.4.1 is the first that fits" in found[2].fix


def test_a_package_that_is_already_compiled_needs_no_toolkit(diagnose):
    listed = "torch==2.8.0+cu128\nflash-attn==2.8.3"
    assert diagnose(listed, gpu=("h100",), cuda_toolkit="11.8") == []


def test_a_failed_build_after_backtracking_is_blamed_on_the_conflict(diagnose):
    assert diagnose((REPORTS / "pip-backtracks.log").read_text())[0].rule == "backtracked"


def test_a_vendor_torch_that_is_too_old_gets_an_official_build(diagnose):
    (finding,) = diagnose((REPORTS / "vendor-image.txt").read_text(), gpu=("mi250",), rocm="6.0.2")
    assert "torch is 2.1.2+git0a1b2c3" in finding.cause
    assert "+rocm5.7" in finding.fix
    assert "--allow-torch-change" in finding.fix


def test_an_error_about_calling_code_advises_no_version(diagnose):
    line = "AssertionError: found no DeviceMesh from dtensor args for c10d.broadcast_.default!"
    (finding,) = diagnose(f"\x1b[36m(Worker[rank=0] pid=7)\x1b[0m {line} [repeated 7x across cluster]\n" * 3)
    assert "pip install" not in finding.fix


@pytest.mark.parametrize("report", sorted(REPORTS.iterdir()), ids=lambda path: path.name)
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: (text.replace("  ", "\xa0 ") + "café").encode("cp1252"),
        lambda text: "".join(f"\x1b[36m(Actor pid=9, ip=node)\x1b[0m [rank2]: {one}\n" for one in text.splitlines()),
        lambda text: "".join(f"2026-01-02T03:04:05.6Z #9 1.25 [0;31m{one}[0m\n" for one in text.splitlines()),
    ],
)
def test_reports_as_people_save_them(diagnose, report, saved):
    clean = diagnose(report.read_text())
    assert clean
    assert diagnose(saved(report.read_text())) == clean


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(LINES) | st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=20), max_size=20)
)
def test_any_jumble_gets_findings_that_point_into_it(diagnose, lines):
    text = "\n".join(lines)
    for finding in diagnose(text):
        assert finding.fix
        assert finding.place is None or finding.place.line <= len(text.splitlines())


def test_the_command(project):
    project.run("doctor -", stdin=RMS_NORM).expect(1, "stdin:1: error torch-api", "1 fault")
    project.run("doctor - --ignore-rule torch-api", stdin=RMS_NORM).expect(0, "No known fault")
    project.write("my list.txt", (REPORTS / "conda-list.txt").read_text())
    document = json.loads(project.run("doctor 'my list.txt' --format json").expect(1).out)
    assert document["torch"] == {"version": "2.2.1", "backend": "cu121"}
    assert [(finding["rule"], finding["line"]) for finding in document["findings"]] == [("torch-numpy2", 4)]


def test_bad_input(project):
    project.run("doctor missing.txt").expect(2, "missing.txt")
    project.write("binary", b"\x7fELF" + b"abc\0" * 100)
    project.run("doctor binary").expect(2, "not text")
    project.run("doctor -", stdin="<<<<<<< a\ntorch==2.1\n=======\ntorch==2.2\n>>>>>>> b").expect(2, "stdin:1", "merge")
    project.run("doctor - --imports").expect(2, "--imports")
