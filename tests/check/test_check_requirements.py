import itertools
import json
import random

import pytest

from accelres.knowledge.database import Knowledge
from accelres.knowledge.findings import Stack, evaluate
from accelres.model.build import Backend
from accelres.support.versions import matches

INDEX = "https://download.pytorch.org/whl"
FSDP2 = "from torch.distributed.fsdp import fully_shard\n"


@pytest.mark.parametrize(
    ("text", "expected", "words"),
    [
        ("torch==2.4.1\nvllm==0.6.0", "2 error vllm-torch", ["torch==2.4.0"]),
        ("torch>=2.3\nvllm<0.4", "2 error vllm-torch", ["vllm"]),
        ("torch==2.5.1\nvllm>=0.10", "2 error vllm-torch", ["vllm==0.7.3"]),
        ("torchvision~=0.19.0\ntorch==2.5", "1 error torchvision-torch", ["torchvision==0.20.0"]),
        ("vllm==0.7.3\nxformers==0.0.30", "2 error xformers-torch", ["torch==2.5.1", "torch==2.7.0"]),
        ("torch==2.9.1\ntorchaudio>=2.11", "2 error torchaudio-torch", ["torchaudio==2.9.1"]),
        ("torch<2.3\nnumpy>=2", "2 error torch-numpy2", ["numpy<2"]),
        ("torchvision==0.17.1\nnumpy>=2", "2 error torch-numpy2", ["torch==2.2.1"]),
        ("torch==2.2.0a0+81ea7a4\nnumpy==2.0.0", "2 error torch-numpy2", []),
        ("sympy==1.12\nmpmath==1.4.0a0", "2 error sympy-mpmath", []),
        ("torch==2.4.0\ntorch>=2.5", "2 error contradiction", []),
        ("torch==2.5.2", "1 error unpublished-build", ["torch==2.5.1"]),
        ("torch==2.8.0+cu118", "1 error unpublished-build", ["2.7.1", "cu126"]),
        (f"--index-url {INDEX}/cu121\ntorch>=2.6", "2 error unpublished-build", ["2.5.1"]),
        ("torchvision==0.21.0+cu121", "1 error torchvision-torch", ["cu121"]),
        ("torch==2.6.0+cu126\ntorchaudio==2.6.0+cu124", "2 error mixed-backends", ["requirements.txt:1"]),
        (f"--extra-index-url {INDEX}/cu118\ntorch==2.5.1+cu121", "2 error mixed-backends", []),
        ("torch==2.11.0+cu128\nvllm==0.20.0", "2 error vllm-backend", ["CUDA 13"]),
        ("torch==2.6.0+cu126\nvllm==0.8.2", "2 error vllm-backend", ["ABI"]),
        ("torch==2.8.0+rocm6.4\nvllm", "2 error vllm-backend", ["ROCm"]),
        ("torch==2.4.1; sys_platform == 'darwin'\ntorchvision==0.20.1", "2 error torchvision-torch", []),
        (
            "torch==2.2.2; sys_platform == 'darwin' and platform_machine == 'x86_64'\nnumpy>=2",
            "2 error torch-numpy2",
            [],
        ),
        ("torch==2.7.1\nbitsandbytes==0.44.1", "1 error bitsandbytes-triton-ops", ["needs triton==3.3.1", "0.45.1"]),
    ],
)
def test_errors(found, run, text, expected, words):
    assert found(text) == [expected]
    run("check").expect(1, f"requirements.txt:{expected.replace(' ', ': ', 1)} ", "fix:", *words)


@pytest.mark.parametrize(
    ("text", "expected", "fix"),
    [
        ("torch\nvllm", "1 warning loose-torch", "pin torch"),
        ("torch>=2.1\ntorchvision==0.20.1", "1 warning loose-torch", "pin torch"),
        ("torch==2.2.1\nnumpy", "2 warning torch-numpy2", "use numpy<2"),
        ("torch==2.8.0\ntorchcodec", "2 warning torchcodec-torch", "use torchcodec<0.8.0"),
        ("torch==2.9.1\ntorchaudio", "2 warning torchaudio-torch", "use torchaudio<2.11.0"),
        ("torch\ntorchtext==0.18.0", "1 warning torchtext-torch", "use torch<2.4.0"),
        ("diffusers==0.24.0", "1 warning diffusers-cached-download", "add huggingface-hub<0.26"),
        (f"--extra-index-url {INDEX}/cu126\ntorch==2.7.1", "1 warning extra-index-url", "torch==2.7.1+cu126"),
        (f"--extra-index-url {INDEX}/cu118\ntorch==2.8", "2 warning unpublished-build", "torch==VERSION+cu118"),
        ("torch\nbitsandbytes==0.44.1", "1 warning bitsandbytes-triton-ops", "use torch<2.6.0"),
        ("torch\n--pre", "2 warning global-pre", "delete it"),
    ],
)
def test_warnings(found, run, text, expected, fix):
    assert expected in found(text)
    run("check").expect(0, fix)
    run("check --strict").expect(1)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "--pre\nflask==1\nflask==2\nnumpy>=2",
        "torch\ntorchvision\ntorchaudio\nnumpy",
        "vllm",
        "sglang",
        "diffusers==0.34.0",
        "torch==2.2.1",
        "torch==2.2.1\nnumpy<2",
        "sympy==1.12\nmpmath==1.4.1",
        "torch==2.5.1\nbitsandbytes==0.44.1",
        "torch==2.7.1+cpu\nbitsandbytes==0.44.1",
        "torch==3.1.0\nvllm\ntorchvision",
        "torch==2.8.0\nvllm @ git+https://example.org/vllm.git@main",
        "torch==2.16.0+cu134",
        f"--extra-index-url {INDEX}/cu121\ntorch==2.5.1+cu121\ntorchvision==0.20.1",
        f"--index-url {INDEX}/nightly/cu130\ntorch==2.15.0.dev20260815+cu130",
        "torch==2.5.1+cpu; sys_platform == 'win32'\ntorch==2.6.0+cu126; sys_platform == 'linux'",
        "diffusers==0.24.0\n    # via -r requirements.in",
    ],
)
def test_a_sound_file_prints_nothing(project, run, text):
    project.write("requirements.txt", text)
    assert run("check --strict").expect(0).text == ""


def test_constraints_bind_only_what_is_required(project, found):
    project.write("constraints.txt", "torch==2.2.1\nvllm==0.3.3\nnumpy==2.1.0")
    assert found("-c constraints.txt\nrequests\nnumpy") == []
    assert found("-c constraints.txt\nnumpy\ntorch") == ["2 error torch-numpy2"]
    assert found("-c constraints.txt\ntorchvision") == ["3 error torch-numpy2"]


def test_an_added_index_does_not_excuse_a_label_or_a_version_that_never_existed(found):
    for pin in ("2.8.0+cu118", "2.5.2"):
        assert "2 error unpublished-build" in found(f"--extra-index-url {INDEX}/cu118\ntorch=={pin}")


def test_a_declared_backend_binds_without_a_gpu(project, run):
    project.write("pyproject.toml", '[tool.accelres]\ntorch-backend = "cu128"\n')
    project.write("requirements.in", "torch==2.4.1")
    project.write("requirements-docs.txt", "torch==2.4.1")
    run("check requirements.in").expect(1, "never published for cu128")
    run("check requirements-docs.txt").expect(0)


def test_templates_are_not_taken_for_requirements(project, run):
    for name in ("Doxyfile.in", "config.h.in", "version.in"):
        project.write(name, "NAME = @NAME@")
    project.write("train.in", "torch==2.5.1")
    assert json.loads(run("check --format json").expect(0).out)["files"] == ["train.in"]


def test_extras_are_checked_one_at_a_time(found):
    text = """[project]
name = "app"
version = "1"
dependencies = ["torch==2.5.1"]
[project.optional-dependencies]
new = ["torchvision==0.20.1"]
old = ["torchvision==0.19.1"]
[dependency-groups]
audio = ["torchaudio==2.4.0"]
"""
    assert found(text, file="pyproject.toml") == ["7 error torchvision-torch", "9 error torchaudio-torch"]


def test_a_required_project_brings_its_requirements(project, found):
    project.write("app/pyproject.toml", '[project]\nname = "app"\nversion = "1"\ndependencies = ["vllm==0.7.3"]')
    assert "4 error vllm-torch" in found("-e ./app\ntorch==2.6.0")


@pytest.mark.parametrize(
    ("profile", "requirement", "words"),
    [
        ('gpu = "rtx5090"', "torch==2.6.0", ["profile cluster", "sm_120", "2.7.0"]),
        ('gpu = "a100"\ndriver = "535.104.05"', "torch>=2.15", ["driver 580"]),
        ('gpu = "mi250"', "torch==2.5.1+cu121", ["built for CUDA"]),
        ('gpu = "mi300x"', "vllm==0.10.2", ["vllm-backend", "ROCm"]),
        ('gpu = "apple"', "vllm==0.8.5", ["vllm-backend", "on profile cluster"]),
        ('gpu = "h100"\npython-version = "3.13"', "torch==2.3.1", ["Python 3.13"]),
        ('gpu = "v100"\ntorch-backend = "pypi"', "torch>=2.11", ["sm_70"]),
        ('gpu = "v100"', "torch>=2.11", None),
        ('gpu = "auto"', "torch==2.6.0", None),
    ],
)
def test_declared_profiles(project, run, monkeypatch, profile, requirement, words):
    monkeypatch.setenv("ACCELRES_GPU", "b200")
    project.write("pyproject.toml", f"[tool.accelres.profiles.cluster]\n{profile}\n")
    project.write("requirements.in", requirement)
    project.write("requirements-docs.txt", "torch==2.5.1+cpu")
    for file in ("requirements.in", "pyproject.toml"):
        run(f"check {file}").expect(1 if words else 0, *words or ())
    run("check requirements-docs.txt").expect(0)


def test_the_code_of_a_project_binds_and_code_beside_a_file_only_warns(project, found, run):
    project.write("src/train.py", FSDP2)
    assert found("torch==2.5.1") == ["1 warning torch-api"]
    assert found("torch==2.5.1", "--scan src") == ["1 error torch-api"]
    assert found("torch==2.5.1", "--no-scan") == []
    project.write("pyproject.toml", '[project]\nname = "app"\nversion = "1"\ndependencies = ["torch<2.6"]')
    run("check pyproject.toml").expect(1, "pyproject.toml:4: error", "train.py:1", "2.6")


def test_a_floor_below_the_code_or_a_feature(project, found):
    assert found("torch>=2.0", "--feature fsdp2") == ["1 warning fsdp2"]
    project.write("train.py", FSDP2)
    assert found("torch>=2.0") == ["1 warning torch-api"]
    assert found("torch>=2.6") == []


@pytest.mark.parametrize(
    ("text", "silenced"),
    [
        ("torch==2.4.1\nvllm==0.7.3  # accelres: ignore[vllm-torch]", True),
        ("torch==2.4.1  # accelres: ignore[other, vllm-torch] patched\nvllm==0.7.3", True),
        ("torch==2.4.1\n# accelres: ignore\nvllm==0.7.3", True),
        ("torch==2.4.1\nvllm==0.7.3  # accelres: ignore[vllm]", False),
        ("six  # accelres: ignore\ntorch==2.4.1\nvllm==0.7.3", False),
    ],
)
def test_ignore_comments(found, text, silenced):
    assert any("vllm-torch" in finding for finding in found(text)) is not silenced


def test_a_silenced_error_hides_nothing_else(found):
    text = "torch==2.2.1\nnumpy\ntorchvision==0.20.1  # accelres: ignore[torchvision-torch]"
    assert found(text) == ["2 warning torch-numpy2"]


def test_rules_can_be_lifted_and_added(project, found):
    assert found("torch==2.2.1\nnumpy==2.1.0", "--ignore-rule torch-numpy2") == []
    assert found("torch==2.2.1\nnumpy==2.1.0", "--no-rules") == []
    rule = 'id = "ours"\nwhen = { app = "<2" }\npackage = "lib"\nneeds = "<3"\nreason = "it crashes"\n'
    project.write("team.toml", f"format = 1\n[[bound]]\n{rule}")
    assert found("app==1.0\nlib>=3", "--rules team.toml") == ["2 error ours"]


def test_a_bad_file_exits_2_and_the_others_are_still_checked(project, run):
    project.write("requirements.txt", "six\ntorch=2.1")
    project.write("requirements-gpu.txt", "torch==2.6.0+cu121")
    project.write("MANIFEST.in", "include README.md")
    outcome = run("check").expect(2, "requirements.txt:2: error unreadable", "unpublished-build")
    assert "MANIFEST" not in outcome.text
    run("check absent.txt").expect(2, "absent.txt")


def test_json(project, run):
    project.write("requirements.txt", "torch==2.2.1\nnumpy")
    document = json.loads(run("check --format json --fix").expect(0).out)
    fixed = [{"file": "requirements.txt", "line": 2, "package": "numpy", "specifier": "<2"}]
    assert document == {"version": 1, "files": ["requirements.txt"], "findings": [], "fixed": fixed}


def test_github_annotations_are_escaped(project, run):
    project.write("a,b%.txt", "torch==2.5.2")
    (line,) = run("check --format github a,b%.txt").expect(1).out.splitlines()
    assert line.startswith("::error file=a%2Cb%25.txt,line=1,title=unpublished-build::")
    assert line.endswith("%0Afix: use torch==2.5.1")


def test_an_error_means_that_no_real_versions_work(found):
    """Against brute force through the engine that `lock` and `doctor` use."""
    releases = {
        "torch": ["2.1.2", "2.2.1", "2.5.1", "2.6.0"],
        "torchvision": ["0.16.2", "0.17.1", "0.20.1", "0.21.0"],
        "numpy": ["1.26.4", "2.1.0"],
        "transformers": ["4.44.2", "4.53.3", "5.1.0"],
    }
    knowledge = Knowledge.load()
    stacks = [dict(zip(releases, versions, strict=True)) for versions in itertools.product(*releases.values())]
    sound = [pins for pins in stacks if all(f.severity != "error" for f in evaluate(knowledge, Stack(pins)))]
    dice, verdicts = random.Random(5), set()
    for _ in range(60):
        signs = dice.choice([["=="], ["==", ">=", "<="]])
        asked = {name: dice.choice(signs) + dice.choice(versions) for name, versions in releases.items()}
        refused = any("error" in line for line in found("\n".join(map("".join, asked.items()))))
        solvable = any(all(matches(asked[name], pins[name]) for name in asked) for pins in sound)
        assert not (refused and solvable), asked
        assert refused or solvable or len(signs) > 1, asked
        verdicts.add(refused)
    assert verdicts == {True, False}


def test_an_include_by_url_does_not_block_a_commit(found):
    assert found("torch\n-r https://example.org/base.txt") == ["2 warning unchecked"]


@pytest.mark.parametrize("release", ["1.12.1", "2.5.1", "2.8.0", "2.15.0", "2.17.0"])
def test_check_and_lock_agree_on_which_builds_may_exist(found, release):
    catalogue = Knowledge.load().catalogue
    for backend in map(Backend.parse, ("cpu", "cu113", "cu121", "cu124", "cu126", "cu130", "rocm6.4")):
        expected = [] if catalogue.may_exist(release, backend) else ["1 error unpublished-build"]
        assert found(f"torch=={release}+{backend}") == expected, backend


def test_a_build_from_before_the_catalogue_may_have_an_older_backend(found):
    assert found("torch==1.12.1+cu113") == []
    assert found("torch==1.12.1+cu121") == ["1 error unpublished-build"]
