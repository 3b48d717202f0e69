import json
from pathlib import Path

import pytest

from accelres.inputs.reading import read_inputs
from accelres.model.errors import InputError
from accelres.project.sources import Sources


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(*sources):
        cells = [{"cell_type": "markdown", "source": ["!pip install prose"]}]
        cells += [{"cell_type": "code", "source": source.splitlines(keepends=True)} for source in sources]
        Path("demo.ipynb").write_text(json.dumps({"cells": cells}, indent=1))
        return read_inputs(Sources(Path()).default)

    return read


@pytest.mark.parametrize(
    "cell",
    [
        "!pip install -qU a 'b>=2'",
        "%pip install a \\\r\n  b>=2  # for the demo",
        "pip install a b>=2",
        "%%capture\nif IN_COLAB:\n    ! pip3 -q install a b>=2 > /dev/null 2>&1",
        '!{sys.executable} -m pip install --progress-bar off a "b >= 2" &> /dev/null',
        '!cd /tmp && FLAGS="-a -b" uv pip install --system a; pip install b>=2 | tail -1',
        "%%bash\npip uninstall -y c\npip install a b>=2",
        "# !pip install c\nprint('pip install d')\n!echo pip install e\n!pip install a b>=2",
    ],
)
def test_the_ways_to_install(read, cell):
    inputs = read(cell)
    assert (list(map(str, inputs.requirements)), inputs.findings) == (["a", "b>=2"], ())


def test_a_later_version_replaces_an_earlier_one(read):
    inputs = read("!pip install a[x]==1 b==1", "!pip install a==2 b")
    assert list(map(str, inputs.requirements)) == ["a[x]", "b==1", "a==2", "b"]


def test_files_and_indexes_are_honoured(read):
    Path("more.txt").write_text("c\n")
    inputs = read("!pip install -qr more.txt torch --index-url https://download.pytorch.org/whl/cu118")
    assert list(map(str, inputs.requirements)) == ["c", "torch"]
    assert [str(hint.backend) for hint in inputs.backend_hints] == ["cu118"]


@pytest.mark.parametrize(
    "cell", ["!pip install b=={V}", "!pip install -e .", "!pip install -r x/r.txt", "!conda install b"]
)
def test_what_only_a_run_could_tell_is_reported_at_its_line(read, cell):
    inputs = read(f"!pip install a\n{cell}")
    (finding,) = inputs.findings
    assert cell in Path("demo.ipynb").read_text().split("\n")[finding.place.line - 1]
    assert list(map(str, inputs.requirements)) == ["a"]


def test_a_damaged_notebook_is_refused(read):
    Path("bad.ipynb").write_text('{"cells": [')
    with pytest.raises(InputError, match="not a valid notebook"):
        read_inputs(["bad.ipynb"])
