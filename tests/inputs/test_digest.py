import pytest

from accelres.inputs.digest import inputs_digest
from accelres.inputs.reading import read_inputs

BASE = "a>=1,<2 ; os_name == 'nt'\nb[x,y]\n--extra-index-url https://me:one@example.org/x\n"
APP = "[project]\nname = 'app'\ndependencies = ['{}']\noptional-dependencies = {{used = ['{}'], unused = ['{}']}}"


def test_what_does_not_count(read, write):
    write("more.txt", 'A<2, >=1;os_name=="nt"')
    respelled = "--extra-index-url=https://me:two@example.org/x/\n# note\n\nB[y,x]\nb[x,y]\n-r more.txt"
    assert inputs_digest(read(BASE)) == inputs_digest(read(respelled, "other.in"))


def test_what_counts(read):
    additions = [
        *("", "c", "b>=1", "b[z]", "b; os_name == 'nt'", "b @ https://example.org/b.zip", "--pre", "--no-index"),
        *("-i https://example.org/y", "-f https://example.org/y", "--only-binary b", "--no-binary b"),
        *(f"-i https://download.pytorch.org/whl/{backend}" for backend in ("cpu", "cu126", "test/cu126")),
        f"b[x,y] --hash=sha256:{'0' * 64}",
    ]
    digests = {inputs_digest(read(BASE + line)) for line in additions}
    digests |= {inputs_digest(read(BASE, **{role: ["b>=1"]})) for role in ("constraints", "overrides")}
    assert len(digests) == len(additions) + 2


def test_the_working_directory_does_not_count(read, write, monkeypatch):
    write("repo/app/pyproject.toml", APP.format("a", "b", "c"))
    write("repo/wheels/.keep", "")
    from_above = inputs_digest(read("-e ./app\n-f wheels", "repo/requirements.in"))
    monkeypatch.chdir("repo")
    assert inputs_digest(read_inputs(["requirements.in"])) == from_above


@pytest.mark.parametrize(("changed", "counts"), [("Xbc", True), ("aXc", True), ("abX", False)])
def test_a_local_projects_requirements_count_where_they_are_used(read, write, changed, counts):
    write("app/pyproject.toml", APP.format(*"abc"))
    before = inputs_digest(read("./app[used]"))
    write("app/pyproject.toml", APP.format(*changed))
    assert (inputs_digest(read("./app[used]")) != before) == counts


@pytest.mark.parametrize(("listed", "counts"), [("a\nb", True), ("# note\na", False)])
def test_the_list_that_a_setup_py_reads_counts(read, write, listed, counts):
    script = "setup(install_requires=open('deps.txt').readlines())"
    write("deps.txt", "a")
    before = inputs_digest(read(script, "setup.py"))
    write("deps.txt", listed)
    assert (inputs_digest(read(script, "setup.py")) != before) == counts
