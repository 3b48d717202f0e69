"""Several profiles read as one change."""

from kit.locks import read_lock

PROFILES = """
[tool.accelres.profiles.ci]
gpu = "none"

[tool.accelres.profiles.old]
gpu = "a100"
driver = "470.57.02"
constraints = ["old.txt"]
"""


def releases(project):
    return [read_lock(project.path / f"requirements.{name}.lock").build.release for name in ("ci", "old")]


def test_what_is_shared_is_said_once_and_one_torch_can_be_asked_for(project, lock):
    project.write("pyproject.toml", PROFILES)
    project.write("old.txt", "torch<2.7\n")
    lock("torch\nlib==1", "").expect(0, "torch-differs", "2.7.1 for ci; 2.6.0 for old", "--same-torch")
    changed = lock("torch\nlib==2", "").expect(0)
    assert changed.out.count("lib 1 -> 2") == 1 and "2.7.1+cpu" in changed.out

    lock(None, "--same-torch").expect(1, "--allow-torch-change")
    assert "torch-differs" not in lock(None, "--same-torch --allow-torch-change").expect(0).text
    assert releases(project) == ["2.6.0", "2.6.0"]
    project.write("old.txt", "")
    lock(None, "--upgrade").expect(0)
    assert releases(project) == ["2.7.1", "2.7.1"]


def test_profiles_that_share_no_torch_are_refused(project, lock):
    project.write("pyproject.toml", PROFILES.replace('"none"', '"b200"'))
    project.write("old.txt", "torch<2.7\n")
    lock("torch", "--same-torch").expect(1, "share no torch release")
    assert not list(project.path.glob("*.lock"))
