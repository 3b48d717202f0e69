"""Whole outputs of every command. Each `$` line of a transcript here is run again, and must print what follows it.

`UPDATE_SNAPSHOTS=1` rewrites the transcripts instead. Read the difference before committing it.
"""

import os
import re
import sys
from pathlib import Path

import pytest
from kit.index import Wheel, serve
from kit.torch_index import folders, serve_torch, torch_wheel

HERE = Path(__file__).parent
RELEASES = {"2.1.2": "2023-12-14", "2.5.1": "2024-10-29", "2.6.0": "2025-01-29", "2.7.1": "2025-06-04"}
VISION = {"0.20.1": "2.5.1", "0.21.0": "2.6.0", "0.22.1": "2.7.1"}
# What differs between runs and machines.
MASKS = {
    r"127\.0\.0\.1:\d+": "INDEX",
    r"(?<=sha256:)\w{64}|(?<=sha256 = \")\w{64}": "HASH",
    r"(?<=# knowledge: )[\d-]+": "DATE",
    r"(?<=# body: )\w+": "DIGEST",
    r"(?<=\"download_size\": )\d+|(?<=size = )\d+|[\d.]+ kB": "SIZE",
}


def public():
    return [
        *(Wheel("torch", version, ["common"], uploaded=date) for version, date in RELEASES.items()),
        *(Wheel("torchvision", v, [f"torch=={torch}"], uploaded=RELEASES[torch]) for v, torch in VISION.items()),
        Wheel("vllm", "0.2.2", ["torch>=2.1.0"], uploaded="2023-11-19"),
        Wheel("vllm", "0.8.2", ["torch==2.6.0"], uploaded="2025-03-25"),
        Wheel("old-tool", "1", ["torch==2.1.2"], uploaded="2024-01-01"),
        Wheel("numpy", "1.26.4", uploaded="2024-02-05"),
        Wheel("numpy", "2.2.6", uploaded="2025-05-17"),
        *(Wheel(name, v, uploaded=f"202{v}-01-01") for name in ("common", "packaging") for v in "12"),
        Wheel("base", "1", files={"base/__init__.py": "gone = 1\n"}, uploaded="2025-05-01"),
        Wheel("base", "2", uploaded="2025-06-01"),
        Wheel("app", "1", ["base"], files={"app/__init__.py": "from base import gone\n"}, uploaded="2025-06-10"),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="the transcripts are of a Linux shell")
@pytest.mark.parametrize("transcript", sorted(HERE.glob("*.txt")), ids=lambda path: path.stem)
def test_the_commands_print_what_the_transcript_shows(project, transcript):
    builds = folders(versions=tuple(RELEASES), pythons=("3.11",), dependencies=False)
    builds["tiny/cpu"] = [torch_wheel(version, "cpu") for version in ("2.5.1", "2.6.0")]
    with serve({"simple": public()}, json=True) as pypi, serve_torch(builds) as pytorch:
        project.use_index(f"{pypi.url}/simple")
        project.env |= {
            "ACCELRES_TORCH_INDEX_URL": f"{pytorch.url}/whl",
            "ACCELRES_EXCLUDE_NEWER": "2025-07-01",
            "TINY": f"{pytorch.url}/tiny",
            "LINUX": "--python-version 3.11 --python-platform x86_64-manylinux_2_31",
            "FIXTURES": str(HERE.parent.parent / "fixtures"),
        }
        expected, printed = transcript.read_text(encoding="utf-8"), ""
        for command in re.findall(r"(?m)^\$ (.*)", expected):
            outcome = project.call("bash", "-c", f"exec 2>&1; {command}")
            printed += f"$ {command}\n{outcome.out}" + (f"[exit {outcome.code}]\n" if outcome.code else "")
    printed = printed.replace(str(project.path), "PROJECT")
    for pattern, mask in MASKS.items():
        printed = re.sub(pattern, mask, printed)
    if os.environ.get("UPDATE_SNAPSHOTS"):
        transcript.write_text(printed, encoding="utf-8")
    else:
        assert printed == expected
