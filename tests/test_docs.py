"""The manual's links lead somewhere, its index is complete, and it lists the finding ids that the source reports."""

import ast
import importlib
import re
import runpy
from pathlib import Path
from typing import get_args

import pytest

from accelres.doctor.missing import MissingKind
from accelres.knowledge.constraints import backend_rule, range_rule
from accelres.verify.report import Kind

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]

# What can stand for `{}` in each id that the source writes as an f-string.
ID_TEMPLATES = {
    "verify-{}": get_args(Kind),
    "missing-{}": get_args(MissingKind),
    "{}-learned": ("verify", "test"),
}
IDS_NAMED_AFTER_PACKAGES = {range_rule("PACKAGE"), backend_rule("PACKAGE"), "PACKAGE-cuda", "PACKAGE-PROVIDER"}


def text_of(page):
    return page.read_text(encoding="utf-8")


def links(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        yield (page.parent / name if name else page).resolve(), anchor


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", text_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target}#{anchor}"


def test_the_index_links_to_every_page():
    index = DOCS / "README.md"
    linked = {target for target, _ in links(index)}
    assert {page.resolve() for page in DOCS.rglob("*.md") if page != index} <= linked


def test_every_page_that_the_source_names_exists():
    named = {page for file in (ROOT / "src").rglob("*.py") for page in re.findall(r"docs/[\w/-]+\.md", text_of(file))}
    assert named
    assert {page for page in named if not (ROOT / page).exists()} == set()


def ids_of(node, module):
    """The ids that an expression can give. It gives none if it takes the id from a rule or from another finding."""
    match node:
        case ast.Constant(value):
            return {value}
        case ast.IfExp(_, one, other):
            return ids_of(one, module) | ids_of(other, module)
        case ast.Name(name) if name.isupper():
            return {getattr(importlib.import_module(module), name)}
        case ast.JoinedStr(parts):
            template = "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in parts)
            if template == "{}-{}":
                return {"PACKAGE-PROVIDER"}
            return {template.format(word) for word in ID_TEMPLATES[template]}
    return set()


def ids_in_the_source():
    found = set()
    for file in (ROOT / "src").rglob("*.py"):
        if "Finding(" not in (text := text_of(file)):
            continue
        module = ".".join(file.relative_to(ROOT / "src").with_suffix("").parts)
        for call in ast.walk(ast.parse(text)):
            if isinstance(call, ast.Call) and ast.unparse(call.func) == "Finding":
                [rule] = call.args[:1] or [keyword.value for keyword in call.keywords if keyword.arg == "rule"]
                found |= ids_of(rule, module)
    return found


def test_the_reference_lists_exactly_the_finding_ids_of_the_source():
    first_cells = re.findall(r"(?m)^\| (`.*?) \|", text_of(DOCS / "reference" / "findings.md"))
    listed = {name for cell in first_cells for name in re.findall(r"`(.+?)`", cell)}
    assert listed == ids_in_the_source() | IDS_NAMED_AFTER_PACKAGES


def test_the_page_of_options_is_what_the_table_gives():
    script = runpy.run_path(str(ROOT / "scripts" / "write_options.py"))
    assert text_of(script["PAGE"]) == script["page"](), "run scripts/write_options.py"
