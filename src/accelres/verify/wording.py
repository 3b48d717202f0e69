"""Put breaks and coverage into words."""

import re
from collections.abc import Mapping

from accelres.model.errors import NetworkError
from accelres.model.finding import Finding, Place, Severity, VersionChange
from accelres.verify.report import PROGRAM, Break, Coverage, Gap


def finding_of(fault: Break, pins: Mapping[str, str], gap: Gap | None = None) -> Finding:
    cause = cause_of(fault, pins)
    if fault.is_swallowed:
        cause += "; the error is caught, and that part of the package is then missing"
    elif fault.statement:
        cause += f"; `{fault.statement}` {'may fail' if fault.unsure else 'fails'}"
    elif fault.script and fault.importer != PROGRAM:
        cause += f"; {Place(fault.script, fault.script_line)} leads there"
    elif fault.on_demand:
        cause += "; no import was seen to load it"
    severity: Severity = "error" if fault.is_error else "warning"
    return Finding(f"verify-{fault.kind}", severity, cause, _fix(fault, gap), Place(fault.file, fault.line))


def cause_of(fault: Break, pins: Mapping[str, str]) -> str:
    importer = PROGRAM if fault.importer == PROGRAM else f"{fault.importer} {pins[fault.importer]}"
    provider = f"{fault.provider} {pins[fault.provider]}" if fault.provider else ""
    missing = fault.missing
    causes = {
        "name": f"uses {missing}, which {provider} does not have",
        "module": f"imports {missing}, which {provider} does not have",
        "package": f"imports {missing}, which no package here provides",
        "stdlib": f"imports {missing}, which Python {fault.detail} dropped",
        "unbound": f"uses the name {missing}, but skips importing it beside these versions",
        "raises": f"raises {missing} on purpose beside these versions",
        "symbol": f"needs the symbol {readable(missing)}{fault.detail}, which {provider} does not export",
        "library": f"needs {missing}, which {provider} and the packages beside it do not provide",
        "keyword": f"passes {fault.detail}= to {missing}(), which does not take it in {provider}",
        "argument": f"calls {missing}() without {fault.detail}, which {provider} requires",
        "arity": f"passes more arguments to {missing}() than it takes in {provider}",
        "generated": f"holds code that protoc generated, and {provider} refuses {missing}",
        "numpy-abi": f"was compiled against NumPy 1, so torch.from_numpy and Tensor.numpy fail with {provider}",
    }
    return f"{importer} {causes[fault.kind]}"


def history_of(provider: str, gap: Gap) -> str:
    """Say in which release the missing thing went or came."""
    went = [f"went in {provider} {gap.within[0]}"] * bool(gap.older)
    came = [f"came back in {gap.newer}" if went else f"came in {provider} {gap.newer}"] * bool(gap.newer)
    return f"that {' and '.join(went + came)}"


def installed_finding(fault: Break, pins: Mapping[str, str], gap: Gap | None) -> Finding:
    """Describe a break in an environment, where the fix is to install another release."""
    finding = finding_of(fault, pins)
    if not (fault.provider and gap and gap.nearest):
        return finding
    change = VersionChange(fault.provider, gap.nearest)
    is_refusal = fault.kind in ("argument", "arity", "generated")
    history = f"that began with {gap.within[0]}" if gap.older else f"{gap.newer} is the first to accept it"
    cause = f"{finding.cause}; {history if is_refusal else history_of(fault.provider, gap)}"
    return finding._replace(cause=cause, fix=f"use {change}", change=change)


def unread_index(error: NetworkError) -> Finding:
    return Finding("index-unread", "note", f"no releases were compared: {error.message}", error.hint)


def readable(symbol: str) -> str:
    """Show a C++ symbol as its qualified name followed by its mangled form, which also holds the argument types."""
    start = re.match(r"_Z(?:T[VIS])?NK?", symbol)
    rest, parts = symbol[start.end() :] if start else "", []
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return f"{'::'.join(parts)} ({symbol})" if parts else symbol


def coverage_rows(coverage: Coverage) -> list[tuple[str, str]]:
    rows = [
        ("followed", f"{coverage.modules} modules of {coverage.packages} packages"),
        ("names", f"{coverage.names_checked} checked, {coverage.names_unchecked} unchecked"),
    ]
    if coverage.libraries_checked or coverage.libraries_pinned:
        pinned = f"{coverage.libraries_pinned} skipped as built for exactly this torch"
        rows.append(("extensions", f"{coverage.libraries_checked} checked against torch, {pinned}"))
    if coverage.unread:
        rows.append(("not read", ", ".join(coverage.unread)))
    return rows


def _fix(fault: Break, gap: Gap | None) -> str:
    if gap and gap.outside:
        nearest = " and ".join(filter(None, (gap.older, gap.newer)))
        which = "with it" if fault.kind in ("name", "module") else "accepting it"
        has = f"releases {which} are" if gap.older and gap.newer else f"release {which} is"
        return f"the nearest {fault.provider} {has} {nearest}; `accelres lock --verify` resolves around the break"
    if fault.kind == "package":
        return (
            f"require the package that provides {fault.missing}; `accelres lock --verify` adds one that metadata names"
        )
    if fault.kind == "stdlib":
        return f"use a newer {fault.importer}, or a Python older than {fault.detail}"
    if fault.kind == "numpy-abi":
        return "require numpy<2, or a newer torch"
    if fault.kind in ("symbol", "library"):
        return f"use a build of {fault.importer} made for this torch, or the torch that it was made for"
    if fault.kind == "raises":
        return f"read that line of {fault.importer} for what it asks"
    if fault.importer == PROGRAM:
        return f"correct that line; no release of {fault.provider or 'a package'} was found that suits it"
    if fault.on_demand:
        return f"if you use that module, choose another release of {fault.importer} or {fault.provider or 'torch'}"
    return f"use another release of {fault.importer}; `accelres lock --verify` looks for one"
