import pytest

PINS = {"numpy": "2.2.6", "torch": "2.1.2"}
REGISTRY = 'source = { registry = "https://index.example/simple" }'
PROJECT = (
    '[[package]]\nname = "mine"\nsource = { virtual = "." }\ndependencies = [{name = "numpy"}, {name = "torch"}]\n'
)


def entries(table, more):
    return "".join(f'[[{table}]]\nname = "{name}"\nversion = "{pin}"\n{more}\n' for name, pin in PINS.items())


SDIST = f'archive = {{ url = "https://files.example/a.tar.gz", hashes = {{ sha256 = "{"0" * 64}" }} }}'
LOCKS = {
    "uv.lock": f'version = 1\nrequires-python = "==3.11.*"\n{PROJECT}{entries("package", REGISTRY)}',
    "excerpt.txt": f"version = 1\n{entries('package', REGISTRY)}",
    "poetry.lock": f'{entries("package", "")}[metadata]\npython-versions = "^3.10"\n',
    "pylock.toml": f'lock-version = "1.0"\ncreated-by = "a tool"\n{entries("packages", SDIST)}',
}


@pytest.mark.parametrize("name", LOCKS)
def test_another_tools_lock_is_judged(project, name):
    project.write(name, LOCKS[name])
    line = LOCKS[name].splitlines().index('name = "numpy"') + 1
    project.run(f"doctor {name}").expect(1, f"{name}:{line}: error torch-numpy2", "2 packages")


def test_text_that_was_not_understood_gets_no_all_clear(project):
    outcome = project.run("doctor -", "Buy milk.\n").expect(0, "Nothing was recognised")
    assert "No known fault" not in outcome.out
    project.run("doctor -", "numpy==1.26.4\n").expect(0, "No known fault")
