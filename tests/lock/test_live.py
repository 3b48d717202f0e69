import re
import shutil
from pathlib import Path

import pytest

from accelres.support.files import uv_binary

pytestmark = pytest.mark.live
STACKS = Path(__file__).parents[2] / "fixtures" / "stacks"
THEN = "--python-version 3.12 --python-platform x86_64-manylinux_2_31 --exclude-newer 2026-12-20"


def test_vllm_on_a_cuda_12_driver_is_complete_and_uv_accepts_it(project):
    shutil.copy(STACKS / "vllm.in", project.path)
    project.run(f"lock vllm.in --gpu a100 --driver 570.86.15 --require-hashes {THEN}").expect(0, "CUDA 13")
    assert (project.pins["vllm"], project.pins["torch"]) == ("0.19.1", "2.10.0")
    project.write("pins.txt", "".join(f"{name}=={version}\n" for name, version in project.pins.items()))
    again = project.call(uv_binary(), *f"pip compile vllm.in -c pins.txt --only-binary :all: {THEN}".split()).expect(0)
    assert set(re.findall(r"(?m)^([\w.-]+)==", again.out)) == set(project.pins)


def test_a_real_conflict_is_short_and_offers_a_way_out(project):
    shutil.copy(STACKS / "conflict.in", project.path)
    outcome = project.run(f"lock conflict.in --gpu h100 {THEN}").expect(
        1, "torch==2.5.1", "vllm>=0.8", "end this conflict"
    )
    assert len(outcome.text.splitlines()) < 12
    project.run(f"why vllm conflict.in --gpu h100 {THEN}").expect(1, "torch 2.6.0", "would work")


def test_a_release_for_another_backend_is_not_offered_as_the_way_out(project):
    project.write("requirements.in", "vllm==0.30.0")
    assert "would end this conflict" not in project.run(f"lock --gpu mi300x {THEN}").expect(1, "CUDA only").text
