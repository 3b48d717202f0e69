import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "src" / "accelres"
LAYERS = [
    *("model", "support", "knowledge", "host", "environment", "inputs", "edit", "index", "resolve", "accelerators"),
    *("scan", "lockfile", "project", "verify", "lock", "install", "trial", "sync", "check", "doctor"),
    *("audit", "export", "cli"),
]


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_each_layer_imports_only_from_those_before_it():
    assert {folder.parent.name for folder in SOURCE.glob("*/__init__.py")} == set(LAYERS)
    upward = [
        (str(file.relative_to(SOURCE)), module)
        for position, layer in enumerate(LAYERS)
        for file in (SOURCE / layer).rglob("*.py")
        for module in imports(file)
        if module.startswith("accelres.") and module.split(".")[1] in LAYERS[position + 1 :]
    ]
    assert upward == []


def test_the_resolver_does_no_io_and_nothing_imports_torch():
    in_resolver = {module for file in (SOURCE / "resolve").glob("*.py") for module in imports(file)}
    assert not {m for m in in_resolver if m.startswith(("accelres.index", "accelres.host", "os", "pathlib", "http"))}
    assert not [file for file in SOURCE.rglob("*.py") if "torch" in {m.partition(".")[0] for m in imports(file)}]


def modules():
    return {".".join(file.relative_to(SOURCE.parent).with_suffix("").parts): file for file in SOURCE.rglob("*.py")}


def test_no_modules_import_each_other_in_a_cycle():
    files = modules()
    graph = {name: set(imports(file)) & files.keys() for name, file in files.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(files)


def test_each_public_class_has_a_name_of_its_own():
    trees = (ast.parse(file.read_text(encoding="utf-8")) for file in modules().values())
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


def test_only_the_command_line_and_the_api_load_a_project_or_see_flags():
    loading = re.compile(r"Project\.load\(|Layers\.read\(|\bimport argparse|\bchdir\(")
    inside = (file for file in SOURCE.rglob("*.py") if file.relative_to(SOURCE).parts[0] not in ("cli", "api.py"))
    loaders = {file.relative_to(SOURCE).as_posix() for file in inside if loading.search(file.read_text("utf-8"))}
    assert loaders == {"project/project.py"}
    merging = {"accelres.project.layers.Layers", "accelres.project.values"}
    assert {name.split(".")[1] for name, file in modules().items() if merging & set(imports(file))} == {
        "project",
        "api",
    }
