import json

import pytest

BANNER = """\
| NVIDIA-SMI 540.4.0                Driver Version: {driver}      CUDA Version: {cuda}     |
|   0  Orin (nvgpu)                  N/A  | N/A              N/A |                  N/A |
"""


@pytest.mark.parametrize(
    ("driver", "cuda", "jetpack"), [("540.4.0", "12.6", "6.1"), ("540.3.0", "12.2", "6.0"), ("N/A", "12.2", "6.0")]
)
def test_a_banner_names_its_jetpack(project, driver, cuda, jetpack):
    project.write("orin.txt", BANNER.format(driver=driver, cuda=cuda))
    found = json.loads(project.run("detect --profile orin.txt --python-version 3.10 --format json").expect(0).out)
    assert (found["target"]["jetpack"], found["builds"]) == (jetpack, [])


def test_a_named_driver_does_too_and_detect_says_where_torch_comes_from(project):
    outcome = project.run("detect --gpu orin --driver 540.4.0 --python-version 3.10")
    outcome.expect(0, "12.6, from JetPack 6.1", "jp6/cu126", "--keep-torch")
