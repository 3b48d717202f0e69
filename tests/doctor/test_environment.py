import os

import pytest
from kit.environment import Environment
from kit.locks import write_lock

from accelres.model.lock import Lock, LockedPackage
from accelres.model.target import Target

DOCTOR = "doctor --quick --gpu h100 --driver 580.95.05"
PYTORCH = "https://download.pytorch.org/whl"


@pytest.fixture
def environment(project):
    project.env["PIP_CONFIG_FILE"] = os.devnull
    made = Environment(project.path / ".venv")
    made.add_torch("2.5.1+cu121", "sympy", cuda="12.1")
    made.add("sympy", "1.13.1")
    made.write("sympy.py")
    made.write("torch/__init__.py", "open('imported', 'w').close()\n")
    return made


def test_a_sound_environment_passes_without_importing_torch(project, environment):
    project.run("doctor --gpu h100").expect(0, "No known fault", "torch 2.5.1+cu121")
    assert not (project.path / "imported").exists()


def test_the_build_is_held_against_the_hardware(project, environment):
    project.run("doctor --quick --gpu rtx5090").expect(1, "sm_120", "--allow-torch-change")
    project.run("doctor --quick --gpu none").expect(0, "no GPU here")


@pytest.mark.skipif(os.name == "nt", reason="the stand-in tool is a shell script")
def test_a_broken_driver_is_a_finding_and_the_rest_is_still_checked(project, environment):
    project.write("bin/nvidia-smi", "#!/bin/sh\necho 'No devices were found'\n").chmod(0o755)
    project.env["PATH"] = f"{project.path / 'bin'}{os.pathsep}{project.env['PATH']}"
    environment.add("torchvision", "0.20.1+cpu")
    project.run("doctor --quick").expect(1, "gpu-broken", "torchvision-backend")


def test_installed_versions(project, environment):
    environment.add("triton", "3.1.0")
    environment.add("pytorch-triton-rocm", "3.1.0")
    environment.add("trainer", "1.0", "torch>=2.6", "unrelated")
    environment.add("torchvision", "0.19.1+cu121", "torch==2.4.1")
    outcome = project.run(DOCTOR).expect(1, "one-triton", "trainer 1.0 requires torch>=2.6", "torchvision==0.20.1")
    assert outcome.out.count("torchvision-torch") == 1
    assert "trainer 1.0 requires unrelated" in outcome.out


def test_leftovers_of_another_torch(project, environment):
    environment.add("torch", "2.6.0")
    project.run(DOCTOR).expect(1, "two-torches")


def test_drift_from_the_lock(project, environment):
    def lock(python, *pins):
        packages = tuple(LockedPackage(*pin.split("==")) for pin in pins)
        target = Target(python, environment.interpreter.platform)
        write_lock(Lock(target, None, packages, hashed=False), project.path / "requirements.lock")

    lock(environment.interpreter.python, "sympy==1.13.1", "torch==2.5.1+cu121")
    project.run(DOCTOR).expect(0)
    lock(environment.interpreter.python, "six==1.17.0", "torch==2.5.1+cu124")
    project.run(DOCTOR).expect(1, "torch is 2.5.1+cu121, not 2.5.1+cu124; six is missing", "accelres install")
    lock("3.8", "six==1.17.0")
    project.run(DOCTOR).expect(0, "not compared")


@pytest.mark.parametrize(
    ("variable", "value", "code"),
    [
        ("PIP_EXTRA_INDEX_URL", "https://me:secret@download.pytorch.org/whl/cpu", 1),
        ("UV_INDEX", f"torch={PYTORCH}/cu121", 0),
        ("UV_TORCH_BACKEND", "cpu", 1),
        ("PIP_CONSTRAINT", "old.txt", 1),
        ("PIP_FIND_LINKS", "wheels", 1),
        ("PIP_PRE", "1", 0),
    ],
)
def test_settings_that_would_swap_torch(project, environment, variable, value, code):
    project.write("old.txt", "torch<2.5\n")
    project.write("wheels/torch-2.6.0+cpu-py3-none-any.whl", "")
    project.env[variable] = value
    assert "secret" not in project.run(DOCTOR).expect(code, f"unset {variable}").text


def test_settings_that_only_one_installer_reads(project, environment):
    project.write("override.txt", "torch==2.6.0; python_version >= '3'")
    project.write("pip.conf", "[install]\nforce-reinstall = true\n")
    project.env |= {
        "UV_DEFAULT_INDEX": "http://127.0.0.1:9/simple",
        "PIP_INDEX_URL": "http://127.0.0.1:9/whl/cpu",
        "UV_OVERRIDE": "override.txt",
        "UV_PRERELEASE": "allow",
        "PIP_CONFIG_FILE": "pip.conf",
    }
    project.run(DOCTOR).expect(1, "unset PIP_INDEX_URL", "unset UV_OVERRIDE", "UV_PRERELEASE", "`force-reinstall`")


def test_a_configuration_file_that_would_swap_torch(project, environment):
    project.write("uv.toml", f'extra-index-url = ["{PYTORCH}/nightly/rocm6.4"]\n')
    project.run(DOCTOR).expect(1, "offers rocm6.4 builds")


def test_imports_explain_what_they_can_and_survive_a_crash(project, environment):
    for name, source in {"peft": "import torch; torch.accelerator", "trl": "import os; os._exit(7)"}.items():
        environment.add(name, "0.1")
        environment.write(f"{name}.py", source)
    project.run(f"{DOCTOR} --imports").expect(1, "import peft: error torch-api", "torch>=2.6", "died with status 7")


def test_an_import_that_hangs_is_abandoned(project, environment):
    environment.write("torch/__init__.py", "import time; time.sleep(600)")
    project.run(f"{DOCTOR} --imports --import-timeout 0.5").expect(1, "did not finish", "were not tried")
