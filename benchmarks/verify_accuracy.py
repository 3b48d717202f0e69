"""Hold `accelres verify` against reality: lock, verify, then really install and import.

    python benchmarks/verify_accuracy.py WORK_DIR [NAME...]

Needs Linux on x86-64, the default index, the Pythons named in verify_stacks.toml, and about 40 GB in WORK_DIR, where
downloads and the real imports' outcomes are kept between runs. Exits 1 if verify raises a false alarm.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from accelres.environment.interpreter import read_interpreter
from accelres.environment.packages import installed_packages
from accelres.support.text import parse_toml, read_text
from accelres.verify.files.folders import installed_distribution

PLATFORM = "x86_64-manylinux_2_31"
IMPORT_ALL = """
import importlib, json, os, sys, traceback
def stay_offline(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        raise OSError("these imports are run offline")
sys.addaudithook(stay_offline)
log, names, failures = sys.argv.pop(1), sys.argv.pop(1).split(), {}
for name in names:
    try:
        importlib.import_module(name)
    except BaseException:
        failures[name] = traceback.format_exc()
with open(log, "w") as file:
    json.dump(failures, file)
os._exit(0)
"""


def uv(work: Path, *words: object, stdin: str = "") -> None:
    environment = os.environ | {"UV_CACHE_DIR": str(work / "uv-cache"), "UV_PYTHON_DOWNLOADS": "never"}
    command = [find_uv_bin(), "--quiet", *map(str, words)]
    subprocess.run(command, input=stdin, text=True, env=environment, check=True, stdout=subprocess.DEVNULL)


def pin(work: Path, name: str, stack: dict) -> Path:
    pins = work / f"{name}.txt"
    if not pins.exists():
        options = ["--python-version", stack["python"], "--python-platform", PLATFORM, "--only-binary", ":all:"]
        options += ["--exclude-newer", f"{stack['date']}T23:59:59Z", *(["--prerelease", "allow"] * stack.get("pre", 0))]
        uv(work, "pip", "compile", "-", "-o", pins, *options, stdin="\n".join(stack["requirements"]))
    return pins


def verify(work: Path, pins: Path, python: str) -> dict:
    options = ["--no-rules", "--python-version", python, "--python-platform", PLATFORM, "--format", "json"]
    command = [sys.executable, "-m", "accelres", "verify", pins, "--cache-dir", work / "cache", *options]
    document = json.loads(subprocess.run(command, capture_output=True, text=True, check=False).stdout)
    if "error" in document:
        sys.exit(f"{pins}: {document['error']['message']}")
    return document


def failing_imports(work: Path, environment: Path, names: list[str]) -> dict[str, str]:
    log = environment / "failures.json"
    # Every stack is installed at one path, so that bytecode compiled for one serves the next.
    python = [environment / "bin" / "python", "-X", f"pycache_prefix={work / 'bytecode'}"]
    command = [*python, "-c", IMPORT_ALL, log, " ".join(names)]
    if subprocess.run(command, cwd=environment, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0:
        return json.loads(log.read_text())
    if len(names) == 1:
        return {names[0]: "the process crashed"}
    half = len(names) // 2
    return failing_imports(work, environment, names[:half]) | failing_imports(work, environment, names[half:])


def real_failures(work: Path, pins: Path, python: str, accused: list[str]) -> dict[str, str]:
    """The traceback of each top-level or `accused` import that fails among the others, and again by itself."""
    saved, environment = pins.with_suffix(".json"), work / "venv"
    if not saved.exists():
        uv(work, "venv", "--clear", "--python", python, environment)
        executable = environment / "bin" / "python"
        uv(work, "pip", "install", "--python", executable, "--no-deps", "--only-binary", ":all:", "-r", pins)
        packages = installed_packages(read_interpreter(executable)).values()
        names = [entry for package in packages for entry in installed_distribution(package).entries]
        failures = {}
        for name in failing_imports(work, environment, list(dict.fromkeys([*names, *accused]))):
            failures |= failing_imports(work, environment, [name])
        saved.write_text(json.dumps({"imports": len(names), "failures": failures}, indent=1))
        shutil.rmtree(environment)
    return json.loads(saved.read_text())["failures"]


def shows(finding: dict, traceback: str) -> bool:
    """Whether the traceback passes through the finding's line, or names its library."""
    where = f'{finding["file"]}", line ' if finding["line"] else Path(finding["file"]).name
    return where in traceback


def compare(name: str, document: dict, failures: dict[str, str]) -> int:
    findings = document["findings"]
    errors = [finding for finding in findings if finding["severity"] == "error"]
    unconfirmed = [error for error in errors if not any(shows(error, text) for text in failures.values())]
    missed = {module: text for module, text in failures.items() if not any(shows(each, text) for each in findings)}
    coverage = document["coverage"]
    print(
        f"{name}: {coverage['packages']} packages, {coverage['names-checked']} names checked, "
        f"{coverage['names-unchecked']} unchecked; {len(errors)} errors, {len(findings) - len(errors)} warnings; "
        f"{len(failures)} imports fail"
    )
    for error in errors:
        print(f"  {'UNCONFIRMED' if error in unconfirmed else 'confirmed'}: {error['cause'][:200]}")
    for module, text in missed.items():
        print(f"  missed: import {module}: {text.strip().splitlines()[-1][:200]}")
    return len(unconfirmed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--traps", action="store_true", help="verify the known traps instead; installs nothing")
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    work.mkdir(parents=True, exist_ok=True)
    listed = Path(__file__).with_name("verify_stacks.toml")
    stacks = parse_toml(read_text(listed), listed.name)["trap" if arguments.traps else "stack"]
    unconfirmed = 0
    for name in arguments.names or stacks:
        pins, python = pin(work, name, stacks[name]), stacks[name]["python"]
        if arguments.traps:
            errors = [each["cause"] for each in verify(work, pins, python)["findings"] if each["severity"] == "error"]
            found = next((cause for cause in errors if stacks[name]["names"] in cause), None)
            print(f"{name}: {found[:200] if found else 'MISSED'}", flush=True)
        else:
            document = verify(work, pins, python)
            causes = (each["cause"] for each in document["findings"] if each["severity"] == "error")
            accused = re.findall(r"`(?:import|from) ([\w.]+)", " ".join(causes))
            unconfirmed += compare(name, document, real_failures(work, pins, python, accused))
    return int(unconfirmed > 0)


if __name__ == "__main__":
    sys.exit(main())
