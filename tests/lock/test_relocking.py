import json

from kit.environment import Environment
from kit.index import Wheel
from kit.locks import read_lock

PROFILES = """\
[project]
name = "trainer"
version = "1"
dependencies = ["torch", "app"]
optional-dependencies = { serve = ["kernels"] }

[tool.accelres.profiles.cluster]
gpu = "h100"
extras = ["serve"]

[tool.accelres.profiles.laptop]
gpu = "none"
constraints = ["lib<2"]
"""


def test_a_relock_keeps_pins_and_target_until_told_otherwise(project, lock):
    lock("torch==2.6.0\nlib==1", "--gpu a100 --driver 470.182.03").expect(0)
    project.write("requirements.in", "torch\nlib\napp\n")
    project.run("lock").expect(0, "+ app 2")
    assert project.pins == {"torch": "2.6.0+cu118", "lib": "1", "app": "2"}
    project.run("lock -P LIB").expect(0, "lib 1 -> 2")
    project.run("lock --upgrade").expect(0, "torch 2.6.0+cu118 -> 2.7.1+cu118")


def test_an_idle_relock_asks_nothing_and_check_writes_nothing(project, lock, pypi):
    lock("torch").expect(0)
    before, pypi.requests[:] = project.read(), []
    project.run("lock --check").expect(0, "up to date")
    assert pypi.requests == []
    project.write("requirements.in", "torch\nlib\n")
    project.run("lock --check").expect(1, "would change")
    assert project.read() == before


def test_an_idle_relock_notices_new_code_and_new_rules(project, lock):
    project.write("src/train.py", "import torch\n")
    lock("torch==2.5.1\napp", "--gpu h100 --scan src").expect(0)
    project.write("src/train.py", "from torch.distributed.fsdp import fully_shard\n")
    project.run("lock").expect(1, "train.py:1")
    project.run("lock --forget scan").expect(0)
    rule = 'id = "x"\nwhen = { app = ">=2" }\npackage = "lib"\nneeds = "<2"\nreason = "r"\nevidence = ["e"]\n'
    project.write("pyproject.toml", f"[[tool.accelres.knowledge.bound]]\n{rule}")
    project.run("lock").expect(0)
    assert (project.pins["app"], project.pins.get("lib")) != ("2", "2")


def test_lowering_or_switching_torch_needs_consent(project, lock):
    lock("torch").expect(0)
    before = project.read()
    lock("torch\nold-tool").expect(1, "from 2.7.1", "to 2.1.2", "old-tool 1 needs torch==2.1.2", "--allow-torch-change")
    lock("torch", "--gpu none").expect(1, "another kind of accelerator", "the target changed")
    lock("torch", "--torch-backend cu128").expect(1, "switch torch's backend")
    assert project.read() == before
    lock("torch", "--gpu none --allow-torch-change").expect(0)


def test_another_tools_pins_are_kept_and_other_files_are_not_overwritten(project, lock):
    project.write("requirements.lock", "lib==1\n")
    lock("app").expect(0)
    assert project.pins == {"app": "2", "lib": "1"}
    project.write("notes.txt", "Dear reader, this is not a lock.\n")
    lock(None, "--gpu none -o notes.txt").expect(2, "not a lock")
    lock(None, "--gpu none -o requirements.in").expect(2, "would overwrite")


def test_each_profile_gets_a_lock_and_shares_what_it_can(project, lock):
    project.write("pyproject.toml", PROFILES)
    lock(None, "--profile cluster --profile laptop --exclude setuptools").expect(0)  # The index has none for triton.
    cluster, laptop = (read_lock(project.path / f"requirements.{name}.lock").pins for name in ("cluster", "laptop"))
    assert (cluster["torch"], laptop["torch"]) == ("2.7.1", "2.7.1+cpu")
    assert ("kernels" in cluster, "kernels" in laptop) == (True, False)
    assert cluster["lib"] == laptop["lib"] == "1"
    project.run("lock").expect(0, "Up to date: requirements.cluster.lock, requirements.laptop.lock")
    project.run("check").expect(0)


def test_a_flag_outranks_the_environment_which_outranks_pyproject(project, lock):
    project.write("pyproject.toml", '[tool.accelres]\ngpu = "a100"\ndriver = "470.182.03"\n')

    def torch(options):
        document = json.loads(lock("torch", f"{options} --allow-torch-change --format json").expect(0).out)
        return document["locks"][0]["torch"]["backend"]

    assert torch("") == "cu118"
    project.env["ACCELRES_GPU"] = "none"
    assert (torch(""), torch("--gpu xpu")) == ("cpu", "xpu")
    project.write("pyproject.toml", '[tool.accelres]\ndrivr = "470"\n')
    lock().expect(2, "drivr", "did you mean driver?")


def test_a_lock_in_another_folder_finds_its_sources(project, lock):
    lock("lib", "--gpu none -o locks/cpu.lock").expect(0)
    project.write("requirements.in", "app\n")
    project.path /= "locks"
    project.run("lock -o cpu.lock").expect(0, "+ app 2")


def test_stdin_paths_and_hashes_in_the_input(project, lock, pypi):
    project.run("lock - --gpu none", stdin="lib\n").expect(0)
    project.run("lock").expect(2, "standard input")
    Wheel("local", "1", ["lib<2"]).save(project.path / "wheels")
    lock("./wheels/local-1-py3-none-any.whl", "requirements.in --gpu none").expect(0)
    assert project.pins == {"local": "1", "lib": "1"}
    assert str(project.path) not in project.read()
    lock(f"lib==1 --hash=sha256:{'0' * 64}").expect(1, "requirements.in:1", "hash")


def test_why_names_who_needs_what_holds_and_what_lifts(project, lock):
    lock("torch==2.6.0\ntorchvision\napp", "--gpu a100 --driver 470.182.03").expect(0)
    project.run("why torchvision").expect(0, "the newest is 0.22.1", "asks for torch==2.6.0", "loosen torch==2.6.0")
    project.run("why torch").expect(0, "PyPI's build of 2.6.0 needs driver 525")
    project.run("why lib").expect(0, "app 2: lib", "requirements.in:3: app")
    project.run("why torchvison").expect(2, "did you mean torchvision?")


def test_a_branch_keeps_its_commit_until_the_line_or_an_upgrade_moves_it(project, lock):
    def git(*words):
        project.call("git", "-C", "repo", "-c", "user.name=t", "-c", "user.email=t@example.org", *words).expect(0)

    def release(version):
        project.write("repo/pyproject.toml", f'[project]\nname = "tool"\nversion = "{version}"\n')
        git("init", "-b", "trunk")
        git("add", ".")
        git("commit", "-m", version)
        git("tag", f"v{version}")

    url = f"git+{(project.path / 'repo').as_uri()}"
    release("1")
    lock(f"tool @ {url}@trunk").expect(0)
    release("2")
    lock(f"tool @ {url}@trunk\nlib").expect(0)
    assert project.pins["tool"] == "1"
    lock(None, "-P tool").expect(0, "tool 1 -> 2")
    lock(f"tool @ {url}@v1").expect(0, "tool 2 -> 1")


def test_keep_torch_locks_around_a_vendors_build(project, lock):
    image = Environment(project.path / ".venv")
    image.add_torch("2.6.0a0+abc123.nv24.11", "common", "pytorch-triton==3.0.0+abc", cuda="12.6")
    lock("torch>=2.6\napp", "--gpu h100 --keep-torch").expect(0, "provided by the environment")
    locked = read_lock(project.path / "requirements.lock")
    assert [package.name for package in locked.packages if package.provided] == ["torch"]
    assert set(locked.pins) == {"torch", "common", "app", "lib"}
    lock("old-tool").expect(1, "torch==2.1.2", "the installed torch 2.6.0a0+abc123.nv24.11")
    lock("torch", "--forget keep-torch").expect(1, "replace the environment's torch")


def test_a_vendors_triton_is_not_overwritten(project, lock):
    image = Environment(project.path / ".venv")
    image.add_torch("2.6.0a0+abc123.nv24.11", "common", cuda="12.6")
    image.add("pytorch-triton", "3.0.0+abc")
    lock("torch\nkernels", "--gpu h100 --keep-torch").expect(0, "--no-deps")
    assert "triton" not in project.pins
    lock("torch\nkernels\ntriton").expect(0)
    assert "triton" in project.pins


def test_why_tries_the_way_out_of_a_conflict_on_the_whole_stack(project, lock, pypi):
    pypi.add("simple", Wheel("picky", "1", ["torch!=2.6.0"], uploaded="2024-01-01"))
    lock("torch==2.5.1\ntorchvision>=0.21\npicky").expect(1, "torch 2.6.0", "would end this conflict", "accelres why")
    project.run("why torch --gpu h100 --python-platform linux").expect(1, "torch 2.7.1", "would work")


def test_absolute_paths_stay_out_of_the_lock(project, lock):
    Wheel("local", "1").save(project.path / "wheels")
    source = project.write("sub/requirements.in", "local\n")
    lock(None, f"{source} --gpu none --find-links {project.path / 'wheels'}").expect(0)
    assert str(project.path) not in project.read()
    project.run("lock --upgrade").expect(0, "up to date")


def test_a_changed_setting_makes_the_lock_stale(project, lock):
    project.write("pyproject.toml", '[tool.accelres]\ngpu = "a100"\n')
    lock("lib", "").expect(0)
    project.write("pyproject.toml", '[tool.accelres]\n# the new cluster\ngpu = "h100"\n')
    project.run("check requirements.lock").expect(1, "stale-lock")
    project.run("lock").expect(0)
    project.run("check requirements.lock").expect(0)
