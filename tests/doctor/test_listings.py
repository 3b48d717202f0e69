import pytest

from accelres.doctor.listing import read_listing
from accelres.doctor.paste import Paste

BOTH = {"numpy": "2.0.1", "torch": "2.2.1+cu121"}


def pins(text):
    listing = read_listing(Paste(text, "paste"), {"numpy", "torch"})
    return {name: listed.version for name, listed in listing.packages.items()}


@pytest.mark.parametrize(
    "text",
    [
        "NumPy==2.0.1\n-e git+https://example.org/x@0#egg=x\ntorch==2.2.1+cu121  # mine\n",
        "numpy==2.0.1 torch @ file:///w/torch-2.2.1%2Bcu121-cp310-cp310-linux_x86_64.whl#sha256=00",
        "```\nnumpy==2.0.1 \\\ntorch===2.2.1+cu121 ; sys_platform == 'linux'\n```",
        "Package Version     Editable project location\n------- -----------\nnumpy   2.0.1\ntorch   2.2.1+cu121 /src/t",
        "Package Version ------- ------- numpy 2.0.1 torch 2.2.1+cu121",
        "| Package | Version |\n| --- | --- |\n| numpy | 2.0.1 |\n| torch | 2.2.1+cu121 |",
        "numpy    2.0.1\nloss 0.25\ntorch    2.2.1+cu121",
        '[{"name": "numpy", "version": "2.0.1"}, {"name": "torch", "version": "2.2.1+cu121"}]',
        "numpy   2.0.1   py310h0_0  conda-forge\ntorch   2.2.1+cu121   pypi_0    pypi",
        "dependencies:\n  - numpy=2.0.1=py310h0_0\n  - pip:\n    - torch==2.2.1+cu121",
        "[pip3] numpy==2.0.1\n[pip3] torch==2.2.1+cu121\n[conda] numpy   1.26.4   py310h0_0",
        "Name: numpy\nVersion: 2.0.1\n---\nName: torch\nVersion: 2.2.1+cu121",
        "torch==2.4.0\nSuccessfully installed numpy-2.0.1 torch-2.2.1+cu121",
        "Installed 2 packages in 3ms\n + numpy==2.0.1\n - torch==2.4.0\n + torch==2.2.1+cu121\n - six==1.0",
        "\u2502 numpy \u2502 2.0.1 \u2502\n\u2502 torch \u2502 2.2.1+cu121 \u2502",
        "After pip install I have: numpy==2.0.1 torch==2.2.1+cu121 x==1",
        "# Name Version Build numpy 2.0.1 py310h0_0 pytorch 2.2.1+cu121 py310_0",
        "numpy   2.0.1   py310  conda-forge\ntorch   2.2.1+cu121   pypi_0    pypi",
        "#7 12.50 \x1b[1mnumpy\x1b[0m==2.0.1\n> torch==2.2.1+cu121",
    ],
)
def test_every_form_of_list(text):
    assert pins(text) == BOTH


@pytest.mark.parametrize(
    "text",
    [
        "pip install numpy==2.0.1 torch==2.2.1 six==1.16.0",
        "Collecting torch==2.2.1 (from -r requirements.txt (line 1))",
        "ERROR: No matching distribution found for torch==9.9",
        "I tried torch==2.2.1 and it did not help",
        "torch 2.2.1 did not help",
        "torch>=2.2\nnumpy==2.*",
        "torch==2.2.1\ntorch==2.6.0",
        "rank==0\nstep == 1",
    ],
)
def test_what_was_only_asked_for_or_talked_about_is_not_installed(text):
    assert pins(text) == {}
