"""Words what an install did, or would do."""

from __future__ import annotations

from accelres.cli import output
from accelres.install.apply import Applied
from accelres.install.plan import Change


def show(applied: Applied, *, dry_run: bool, quiet: bool = False) -> None:
    output.findings(applied.findings)
    plan = applied.plan
    if quiet:
        return
    if applied.created:
        output.result(f"{'Would create' if dry_run else 'Created'} {applied.prefix}")
    counts = [("install", "installed", len(plan.install)), ("remove", "removed", len(plan.remove))]
    said = " and ".join(f"{future if dry_run else past} {count}" for future, past, count in counts if count)
    if said:
        noun = "package" if (len(plan.remove) or len(plan.install)) == 1 else "packages"
        output.result(f"{f'Would {said}' if dry_run else said.capitalize()} {noun} in {applied.prefix}")
    else:
        output.result(f"Nothing to change in {applied.prefix}")
    for change in plan.install:
        output.result(f"  {_described(change, change.package.name in applied.compiled)}")
    for package in plan.remove:
        output.result(f"  - {package.name} {package.version}")
    if plan.torch:
        was = f", was {plan.old_torch}" if plan.old_torch and plan.changes_torch else ""
        guard = "" if dry_run else "; the guard is on" if applied.guard else "; the guard is off"
        output.result(f"torch {plan.torch}{was}{guard}")


def to_json(applied: Applied, *, dry_run: bool) -> dict[str, object]:
    plan = applied.plan
    return {
        "environment": str(applied.prefix),
        "dry-run": dry_run,
        "created": applied.created,
        "install": [
            {"name": package.name, "version": package.version, "replaces": replaces, "reason": reason}
            for package, replaces, reason in plan.install
        ],
        "remove": [{"name": package.name, "version": package.version} for package in plan.remove],
        "torch": plan.torch and {"version": plan.torch.version, "backend": str(plan.torch.backend)},
        "guard": applied.guard is not None,
        "findings": [finding.to_json() for finding in applied.findings],
    }


def _described(change: Change, compiled: bool) -> str:
    package = change.package
    notes = filter(None, [change.reason, "built against torch" if compiled or package.compiled else None])
    remark = f" ({text})" if (text := "; ".join(notes)) else ""
    if change.replaces is None:
        return f"+ {package.name} {package.version}{remark}"
    was = "" if change.reason else f"{change.replaces} -> "
    return f"~ {package.name} {was}{package.version}{remark}"
