"""Build the command for `--test-imports`, which imports the listed packages and what the scanned code imports."""

import ast
from collections.abc import Iterable, Iterator

from accelres.lock.job import Job
from accelres.model.errors import InputError
from accelres.scan.reading import read_code
from accelres.trial.scratch import Scratch
from accelres.verify.files.layout import entry_modules, module_files


def import_command(job: Job, scratch: Scratch) -> list[str]:
    """Write a script of imports and return the command that runs it.

    Each import has its own line, so that a later line in a traceback means progress.
    """
    names = dict.fromkeys(demand.name for demand in job.inputs.requirements)
    entries = (entry for name in names for entry in entry_modules(module_files(scratch.files.get(name, ())), name))
    statements = [f"import {entry}" for entry in entries]
    # A module that no locked package holds is the project's own, or a tool that only some of its scripts use.
    wanted = {statement: module for module, statement in _imports_in(job.code.files)}
    installed = {top for top in {module.partition(".")[0] for module in wanted.values()} if scratch.owner(top)}
    statements += [statement for statement, module in wanted.items() if module.partition(".")[0] in installed]
    script = scratch.folder / "test_imports.py"
    script.write_text("".join(f"{statement}\n" for statement in dict.fromkeys(statements)), encoding="utf-8")
    return [str(scratch.interpreter.executable), str(script)]


def _imports_in(files: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the module and the statement of each unconditional import at the top level of a file."""
    for file in files:
        try:
            body, _ = read_code(file).parse()
        except InputError:
            continue  # The scan has already warned of it.
        for node in body:
            if isinstance(node, ast.Import):
                yield from ((alias.name, f"import {alias.name}") for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield from ((node.module, f"from {node.module} import {alias.name}") for alias in node.names)
