"""Import the main packages, each in a process of its own, since a bad one can abort or hang."""

from collections.abc import Container, Iterator
from pathlib import Path

from accelres.doctor.case import Case
from accelres.doctor.lookups import Lookups
from accelres.doctor.messages import message_findings
from accelres.doctor.paste import Paste
from accelres.model.finding import Finding, Place
from accelres.support.process import run_user_code

RULE = "import-failed"
# For each package, this is a module that loads its compiled code or uses torch. Dependencies come first.
_MODULES = {
    "numpy": "numpy",
    "sympy": "sympy",
    "torch": "torch",
    "torchvision": "torchvision",
    "torchaudio": "torchaudio",
    "torchcodec": "torchcodec",
    "torchao": "torchao",
    "triton": "triton",
    "xformers": "xformers.ops",
    "flash-attn": "flash_attn",
    "bitsandbytes": "bitsandbytes",
    "transformers": "transformers.modeling_utils",
    "accelerate": "accelerate",
    "peft": "peft",
    "trl": "trl",
    "diffusers": "diffusers",
    "deepspeed": "deepspeed",
    "vllm": "vllm",
}


def modules_to_import(installed: Container[str]) -> list[str]:
    return [module for name, module in _MODULES.items() if name in installed]


def import_findings(case: Case, python: Path, time_limit: float, lookups: Lookups) -> Iterator[Finding]:
    for module in modules_to_import(case.stack.pins):
        lookups.progress.status(f"importing {module}")
        code = f"import sys; sys.path = [entry for entry in sys.path if entry]; import {module}"
        status, said = run_user_code([str(python), "-c", code], time_limit)
        place = Place(f"import {module}")
        explained = message_findings(Paste(said, place.file), case, lookups)
        yield from (finding._replace(place=place) for finding in explained)
        if status is None:
            yield Finding(RULE, "error", f"it did not finish in {time_limit:g} s", "raise --import-timeout", place)
        elif status and not any(finding.severity == "error" for finding in explained):
            last = said.strip().rpartition("\n")[2] or f"the process died with status {status}"
            yield Finding(
                RULE, "error", last, f"no known cause; for the details run: {python} -c 'import {module}'", place
            )
        if status != 0 and module == "torch":
            yield Finding(RULE, "note", "the packages that build on torch were not tried")
            return
