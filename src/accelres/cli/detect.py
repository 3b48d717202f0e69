"""`accelres detect`: the target, and the torch builds that fit it."""

import argparse
from itertools import groupby

from accelres.cli import output
from accelres.cli.loading import load_project
from accelres.cli.options import add_format, flags
from accelres.host.profile_files import render_profile, save_profile
from accelres.inputs.settings import load_knowledge
from accelres.knowledge.cuda import cudnn_cap, example_lines, fitting_majors
from accelres.knowledge.database import Knowledge
from accelres.knowledge.drivers import cuda_of_jetpack, jetson_torch_advice, minimum_driver
from accelres.knowledge.fit import fit, fitting_builds, wanted_family
from accelres.knowledge.gpus import is_jetson
from accelres.model.build import FAMILY_NAMES, Build
from accelres.model.target import Target
from accelres.project.targeting import ChosenTarget, choose_target

_RELEASES_SHOWN = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output-file", dest="save", metavar="FILE", help="save the target, for --profile FILE")
    parser.add_argument("--all", action="store_true", help="list every torch release that fits, not only the newest")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    settings, profile = load_project(flags(arguments)).one_profile()
    chosen = choose_target(settings, profile=profile)
    target = chosen.target
    if arguments.save == "-":
        output.result(render_profile(target).rstrip())
        output.findings(chosen.findings)
        return 0
    knowledge = load_knowledge(settings)
    builds = fitting_builds(knowledge, target)
    if arguments.save:
        save_profile(target, arguments.save)
    if arguments.format == "json":
        output.result_json(_document(knowledge, chosen, builds))
    else:
        _show_target(knowledge, chosen, builds)
        _show_builds(knowledge, builds, target, None if arguments.all else _RELEASES_SHOWN)
        _show_cuda(knowledge, target)
    output.findings(chosen.findings)
    if arguments.save:
        output.remark(f"saved {arguments.save}; lock for it anywhere with: accelres lock --profile {arguments.save}")
    return 0


def _document(knowledge: Knowledge, chosen: ChosenTarget, builds: list[Build]) -> dict[str, object]:
    return {
        "target": chosen.target.to_dict(),
        "detected": chosen.detected,
        "source": chosen.source or None,
        "builds": [
            {
                **build.to_json(),
                "warnings": [warning.rule for warning in fit(knowledge, build, chosen.target).warnings],
            }
            for build in builds
        ],
        "cuda": fitting_majors(knowledge, chosen.target),
        "findings": [finding.to_json() for finding in chosen.findings],
    }


def _show_target(knowledge: Knowledge, chosen: ChosenTarget, builds: list[Build]) -> None:
    target, platform = chosen.target, chosen.target.platform
    rows = [("Hardware", target.hardware), ("From", chosen.source or "no probe found a GPU")]
    rows += [("Python", target.python), ("Platform", str(platform))]
    assumed = []
    if target.jetpack:
        rows.insert(1, ("CUDA", f"{cuda_of_jetpack(knowledge, target.jetpack)}, from JetPack {target.jetpack}"))
    elif any(map(is_jetson, target.gpus)):
        assumed.append("the newest JetPack (for another, give its driver: JetPack 6.1 and 6.2 have --driver 540.4.0)")
    elif target.vendor == "nvidia" and not target.driver:
        minimum = builds and minimum_driver(knowledge, builds[0].backend, platform)
        assumed.append("a current driver" + (f" ({builds[0].backend} needs {minimum} or newer)" if minimum else ""))
    if not platform.version and platform.effective_version:
        library = {"linux": "glibc", "musl": "musl", "macos": "macOS"}[platform.system]
        assumed.append(f"{library} {'.'.join(map(str, platform.effective_version))}")
    output.result("Target")
    output.result_rows(rows + ([("Assumed", "; ".join(assumed))] if assumed else []))


def _show_builds(knowledge: Knowledge, builds: list[Build], target: Target, limit: int | None) -> None:
    if not builds:
        output.result("No published torch build fits this target.")
        output.result(f"  {_why_none_fits(knowledge, target)}")
        if any(map(is_jetson, target.gpus)):
            output.result(f"  {jetson_torch_advice(knowledge, target)}")
        return
    releases = [(release, list(group)) for release, group in groupby(builds, lambda build: build.release)]
    shown = releases[:limit]
    caveats = {build: fit(knowledge, build, target).warnings for _, group in shown for build in group}

    def label(build: Build) -> str:
        return str(build.backend) + (" (PyPI)" if build.origin == "pypi" else "") + ("*" if caveats[build] else "")

    output.result("Torch builds that fit, preferred first")
    output.result_rows((release, ", ".join(map(label, group))) for release, group in shown)
    if len(releases) > len(shown):
        output.result(f"  and {len(releases) - len(shown)} older, back to {releases[-1][0]} (--all lists them)")
    examples = {warning.rule: warning for warnings in reversed(caveats.values()) for warning in warnings}
    for warning in examples.values():
        output.result(f"  * with a caveat, such as: {warning.cause}")


def _show_cuda(knowledge: Knowledge, target: Target) -> None:
    if majors := fitting_majors(knowledge, target):
        rows = [("CUDA", " or ".join(map(str, majors)))]
        if cap := cudnn_cap(knowledge, target):
            rows.append(("cuDNN", cap[0]))
        output.result("Other GPU packages")
        output.result_rows([*rows, ("Such as", ", ".join(map(str, example_lines(knowledge, majors[0]))))])


def _why_none_fits(knowledge: Knowledge, target: Target) -> str:
    family, catalogue = wanted_family(target), knowledge.catalogue
    published = (build for release in reversed(catalogue.releases) for build in catalogue.builds(release, target))
    newest = next((build for build in published if build.family == family), None)
    if newest is None:
        return f"there is no {FAMILY_NAMES[family]} build for Python {target.python} on {target.platform}"
    return f"the newest, {newest.release} ({newest.backend}), {fit(knowledge, newest, target).misfit}"
