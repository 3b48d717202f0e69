"""Read the user's own code, which verification follows as well as the packages' imports."""

import ast
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from itertools import accumulate
from pathlib import Path

from accelres.model.errors import InputError
from accelres.scan.reach import conditional_names
from accelres.scan.reading import CodeFile, read_code
from accelres.verify.files.outline import parse, patched_names

_IGNORE = re.compile(r"#.*\baccelres: *ignore(?!\w)(?:\[[^\]]*\b(?:torch-api|verify-)|(?!\[))")


class Program:
    def __init__(self, files: Iterable[str] = (), most_followed: float = math.inf) -> None:
        self._most_followed = most_followed
        self.files: dict[str, CodeFile] = {}
        for file in files:
            with suppress(InputError):  # The scan reports it.
                self.files[file] = read_code(file)

    @cached_property
    def digest(self) -> str:
        return sha256(ascii(list(self.files.values())).encode()).hexdigest()

    @cached_property
    def followed(self) -> list[CodeFile]:
        """The files to start from. If they hold too many characters, tests and the deepest ones are left out."""
        ranked = sorted(self.files, key=lambda file: ("test" in file.lower(), len(Path(file).parts), file))
        totals = accumulate(len(self.files[file].text) for file in ranked)
        fitting = {file for file, total in zip(ranked, totals, strict=True) if total <= self._most_followed}
        return [code for file, code in self.files.items() if file in fitting]

    @cached_property
    def own_modules(self) -> set[str]:
        """The top-level names that may mean the user's own files, and so hide a package of the same name."""
        places = {place for file in self.files for place in (Path(file), *Path(file).parents)}
        return {place.stem for place in places if not (place.parent / "__init__.py").exists()}

    @cached_property
    def variables(self) -> set[str]:
        """The names of the environment variables that the code may set before it imports a package."""
        texts = (code.text for code in self.files.values() if "environ" in code.text)
        return {name for text in texts for name in re.findall(r"\b[A-Z][A-Z0-9_]+\b", text)}

    @cached_property
    def patched_names(self) -> set[str]:
        return {name for code in self.files.values() for name in patched_names(code.text)}

    @cached_property
    def conditional(self) -> set[str]:
        return conditional_names(self.followed)


def ignored_lines(text: str) -> set[int]:
    """Return the lines of each statement, function or class whose first line is marked `# accelres: ignore`."""
    marked = {number for number, line in enumerate(text.split("\n"), 1) if "accelres" in line and _IGNORE.search(line)}
    tree = parse(text) if marked else None
    statements = [node for node in ast.walk(tree) if isinstance(node, ast.stmt)] if tree else []
    spans = (range(node.lineno, (node.end_lineno or 0) + 1) for node in statements if node.lineno in marked)
    return marked.union(*spans)
