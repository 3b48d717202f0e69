import io
import sys

import pytest

from accelres.inputs.digest import inputs_digest
from accelres.inputs.reading import _standard_input, default_sources, read_inputs
from accelres.inputs.requirements import parse_requirement
from accelres.model.demand import Demand
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.model.release import Direct

SHA = "ab" * 32
HOST = "https://example.org"
HERE = Place("requirements.txt", 1)


def test_each_requirement_keeps_the_line_it_starts_on(read):
    inputs = read(f"""
        # training
        My_Lib[Fast, gpu] >= 1, < 3 ; python_version >= "3.9"  # see {HOST}/#why

        pinned==1.0 \\
            --hash=sha256:{SHA.upper()} \\
            --hash sha256:{"cd" * 32}
            # via other
        last""")
    assert inputs.requirements == (
        Demand("my-lib", ">=1,<3", Place("requirements.txt", 2), ("fast", "gpu"), 'python_version >= "3.9"'),
        Demand("pinned", "==1.0", Place("requirements.txt", 4), hashes=(SHA, "cd" * 32)),
        Demand("last", "", Place("requirements.txt", 8)),
    )


@pytest.mark.parametrize(
    ("line", "name", "direct"),
    [
        ("-e .", "", Direct("directory", ".", editable=True)),
        ("--editable=libs/core/", "", Direct("directory", "./libs/core", editable=True)),
        ("-e core", "", Direct("directory", "./core", editable=True)),
        ("-e core @ ./core", "core", Direct("directory", "./core", editable=True)),
        ('-e "./my lib"', "", Direct("directory", "./my lib", editable=True)),
        ("../my lib", "", Direct("directory", "../my lib")),
        ("-e file:./core#egg=Core", "core", Direct("directory", "./core", editable=True)),
        (".\\dist\\A_b-1-py3-none-any.whl", "a-b", Direct("archive", "./dist/A_b-1-py3-none-any.whl")),
        ("pkg-1.0.tar.gz", "", Direct("archive", "./pkg-1.0.tar.gz")),
        (f"{HOST}/a-1%2Bx-py3-none-any.whl?dl=1", "a", Direct("archive", f"{HOST}/a-1%2Bx-py3-none-any.whl?dl=1")),
        (f"a@{HOST}/main.zip#subdirectory=py/", "a", Direct("archive", f"{HOST}/main.zip", subdirectory="py")),
        (f"git+{HOST}/a.git", "", Direct("git", f"{HOST}/a.git")),
        (f"-e git+{HOST}/a@fix/dark#egg=a-1.2&subdirectory=s", "a", Direct("git", f"{HOST}/a", True, "fix/dark", "s")),
        ("a @ git+ssh://git@example.org/o/a.git@v1", "a", Direct("git", "ssh://git@example.org/o/a.git", False, "v1")),
        ("git+git@example.org:o/a.git#egg=a", "a", Direct("git", "ssh://git@example.org/o/a.git")),
        ("git+ssh://git@example.org:22/a", "", Direct("git", "ssh://git@example.org:22/a")),
        ("git+https://${TOKEN}@example.org/a@main", "", Direct("git", "https://${TOKEN}@example.org/a", False, "main")),
        ("${WHEELS}/a-1-py3-none-any.whl", "a", Direct("archive", "${WHEELS}/a-1-py3-none-any.whl")),
    ],
)
def test_paths_and_urls(write, line, name, direct):
    demand = parse_requirement(line, HERE)
    assert (demand.name, demand.direct) == (name, direct)


@pytest.mark.parametrize("line", [".[b,A]", "-e './app[a,b]'", f"git+{HOST}/x#egg=x[a,b]", f"x[a, b] @ {HOST}/x.zip"])
def test_extras_of_a_location(line):
    assert parse_requirement(line, HERE).extras == ("a", "b")


@pytest.mark.parametrize("separator", [";", "; ", " ;", " ; "])
def test_a_marker_after_a_url(separator):
    demand = parse_requirement(f"{HOST}/a;b/a-1-py3-none-any.whl#sha256={SHA}{separator}os_name=='nt'", HERE)
    assert (demand.direct.location, demand.hashes) == (f"{HOST}/a;b/a-1-py3-none-any.whl", (SHA,))
    assert demand.marker == "os_name=='nt'"


def test_absolute_paths_become_relative(read, tmp_path):
    inputs = read(f"{tmp_path / 'one'}\ntwo @ {(tmp_path / 'my two').as_uri()}")
    assert [demand.direct.location for demand in inputs.requirements] == ["./one", "./my two"]


def test_a_path_is_pips_first_and_the_files_own_second(read, write):
    for folder in ("both", "deps/both", "deps/beside"):
        write(f"{folder}/setup.py", "")
    inputs = read("./both\n./beside", "deps/main.txt")
    assert [demand.direct.location for demand in inputs.requirements] == ["./both", "./deps/beside"]


def test_index_options_anywhere_and_in_any_spelling(read, write):
    write("wheels/a.whl", "")
    inputs = read(f"""
        first
        --extra-index-url={HOST}/one/  # needed for the runtime
        -i {HOST}/main
        second
        --EXTRA-INDEX-URL https://${{USER_NAME}}:${{TOKEN}}@example.org/two --pre
        --extra-index {HOST}/three
        -f{HOST}/links.html
        --find-links wheels
        --only-binary=:all:
        --no-binary Old_Lib,other
        private --index-url {HOST}/private
        --no-index""")
    assert inputs.index_url == f"{HOST}/main"
    assert inputs.extra_index_urls == (f"{HOST}/one/", "https://${USER_NAME}:${TOKEN}@example.org/two", f"{HOST}/three")
    assert inputs.find_links == (f"{HOST}/links.html", "./wheels")
    assert (inputs.only_binary, inputs.no_binary) == ((":all:",), ("old-lib", "other"))
    assert inputs.package_indexes == {"private": f"{HOST}/private"}
    assert (inputs.pre, inputs.no_index, inputs.findings) == (True, True, ())


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("--prefer-binary", "--prefer-binary"),
        ("lib --no-build-isolation", "--no-build-isolation"),
        ('lib --config-settings="cmake.args=-DX=1"', "--config-settings"),
        ("lib==1 --hash=md5:abcd", "md5"),
        (f"-i https://me:secret@example.org/a\n-i {HOST}/b", f"index {HOST}/a is replaced"),
    ],
)
def test_a_setting_that_is_not_honoured_is_reported(read, text, word):
    (finding,) = read(text).findings
    assert word in finding.cause
    assert finding.place == HERE


def test_includes_are_relative_to_their_file_and_read_once(read, write):
    write("deps/base files/base.txt", "base\n-c ../caps.txt")
    write("deps/caps.txt", "capped<2\n-r more-caps.txt")
    write("deps/more-caps.txt", "deep<3")
    inputs = read("-r base files/base.txt\n--requirement='base files\\base.txt'\ntop", "deps/main.txt")
    assert [(str(demand), str(demand.place)) for demand in (*inputs.requirements, *inputs.constraints)] == [
        ("base", "deps/base files/base.txt:1"),
        ("top", "deps/main.txt:3"),
        ("capped<2", "deps/caps.txt:1"),
        ("deep<3", "deps/more-caps.txt:1"),
    ]
    assert len(inputs.constraints) == 2
    assert len(inputs.files) == 4


def test_includes_that_double_at_each_level_stay_linear(read, write):
    for level in range(30):
        write(f"{level}.txt", f"-r {level + 1}.txt\n-r {level + 1}.txt\nlib{level}")
    write("30.txt", "")
    assert len(read("-r 0.txt").requirements) == 30


def test_the_limit_on_include_depth(refusal, write):
    for level in range(40):
        write(f"{level}.txt", f"-r {level + 1}.txt")
    assert "more than 32 deep" in refusal("-r 0.txt")


def test_constraints_and_overrides_from_the_command_line(read, write):
    inputs = read("lib", constraints=[write("caps.txt", "lib<2")], overrides=["numpy>=2"])
    assert [str(demand) for demand in (*inputs.constraints, *inputs.overrides)] == ["lib<2", "numpy>=2"]


def test_a_variable_in_a_version_is_expanded(read, monkeypatch):
    monkeypatch.setenv("LIB_VERSION", "1.5")
    assert str(read("lib==${LIB_VERSION}").requirements[0]) == "lib==1.5"


def test_standard_input_can_be_read_for_each_profile(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("lib\r\n".encode("utf-16"))))
    _standard_input.cache_clear()
    expected = (Demand("lib", "", Place("<stdin>", 1)),)
    assert read_inputs(["-"]).requirements == read_inputs(["-"]).requirements == expected


CLEAN = (
    f"# entraînement\n--extra-index-url {HOST}/x\nMy_Lib[fast] >= 1rc1, < 3 ; os_name == 'posix'\ntorch==2.5.1+cu121\n"
)


@pytest.mark.parametrize(
    "saved",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252")),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(" ", "\xa0").encode(),
        CLEAN.replace(" ", "\t").encode(),
        CLEAN.replace("\n", " \t\n\n  ").encode(),
        CLEAN.replace(", ", ", \\\n  ").encode(),
        CLEAN.replace("My_Lib[fast] >= 1rc1", "MY.LIB[FAST]>=1RC1")
        .replace("torch==2.5.1+cu", "TORCH==2.5.1+CU")
        .encode(),
    ],
)
def test_a_file_as_people_save_it_means_the_same(read, saved):
    assert inputs_digest(read(saved)) == inputs_digest(read(CLEAN.encode()))


@pytest.mark.parametrize(
    ("line", "correction"),
    [
        ("torch=2.1", "write torch==2.1"),
        ("pytorch=2.1.0=py3.10_cuda11.8_0", "write torch==2.1.0"),
        ("pytorch>=2.1", "write torch>=2.1"),
        ("PyTorch", "write torch"),
        ("python==3.10", "--python-version"),
        ("pip install torch torchvision", "of its own: torch torchvision"),
        ("!pip3 install -q torch==2.1 --index-url https://example.org/whl", "leave out `pip install`"),
        ("python -m pip install -e .", "leave out `pip install`"),
        ("pip install git+https://example.org/a.git", "leave out `pip install`"),
        ("(venv) $ pip install torch", "of its own: torch"),
        (".venv/bin/pip install torch", "of its own: torch"),
        (f"git clone {HOST}/a.git", f"write git+{HOST}/a.git"),
        (f"a @ {HOST}/a.git@v1", "starts with git+"),
        (f"\u2013extra-index-url {HOST}/simple", f"write --extra-index-url {HOST}/simple"),
        ("-i packages.example.org/simple", "write https://packages.example.org/simple"),
        ("- pytorch>=2", "write torch>=2"),
        ('torch = "2.1"', "write torch==2.1"),
        ("torch==2.1 // why", "write torch==2.1  # why"),
        ("pytorch-cuda=12.1", "delete the line"),
        ("cudatoolkit==11.8", "--torch-backend"),
        ("python=3.10", "--python-version"),
        ("\0".join("torch\r"), "UTF-16"),
        ("conda install pytorch -c pytorch", "a command"),
        ("Package            Version", "--format=freeze"),
        ("------------------ -------", "--format=freeze"),
        ("torch              2.1.0+cu118", "write torch==2.1.0+cu118"),
        ("app   0.1.0   /home/me/app", "write app==0.1.0"),
        ("numpy   1.26.4   py310h5f9d8c6_0   conda-forge", "write numpy==1.26.4"),
        ("<<<<<<< HEAD", "merge markers"),
        ("=======", "merge markers"),
        (">>>>>>> origin/main", "merge markers"),
        ('"torch>=2.1",', "write torch>=2.1"),
        ("torch=>2.1", "write torch>=2.1"),
        ("torch^2.1", "write torch>=2.1"),
        ("torch>=2.1.0+cu121", "write torch==2.1.0+cu121"),
        ("torch>=2.1.*", "write torch>=2.1"),
        ("torch>=2.1 <2.4", "write torch>=2.1,<2.4"),
        ("torch==latest", "gives no version"),
        ("torch==2.1#why", "write torch==2.1  #why"),
        ("torch==2.1 torchvision==0.16", "more than one package"),
        ("torch@2.1", "torch==VERSION"),
        ("torch; python_version >= 3.9", "marker"),
        ("[project]", "pyproject.toml"),
        ("git@example.org:o/a.git", "git+ssh://git@example.org/o/a.git"),
        ("hg+https://example.org/a", "only http(s), file and git"),
        ("git+ext::program", "git+https://"),
        (f"git+{HOST}/a#subdirectory=../..", "outside"),
        (f"other @ {HOST}/a-1-py3-none-any.whl", "not of other"),
        (f"{HOST}/latest.whl", "name-version-python-abi-platform"),
        ("-e ./a-1-py3-none-any.whl", "editable"),
        ("--extra-indx-url x", "did you mean --extra-index-url"),
        ("--index-url", "needs a value"),
        (f"--index-url {HOST} torch", "move `torch`"),
        ("--pre torch", "move `torch`"),
        (f"--hash=sha256:{SHA}", "backslash"),
        ("lib --hash=sha256:12", "64 hex digits"),
        ("lib==${NEVER_SET}", "set NEVER_SET"),
        ("-r missing.txt", "missing.txt"),
        ("-r requirements.txt", "includes itself"),
        (f"-r {HOST}/base.txt", "save a copy"),
        ("-r pyproject.toml", "command line"),
        ("a\0b", "not a text file"),
        pytest.param("x" * 2**21, "longer than 1 MiB", id="long"),
    ],
)
def test_a_mistake_gets_its_line_and_its_correction(refusal, line, correction):
    said = refusal(f"fine\n{line}\n")
    assert said.startswith("requirements.txt:2: ")
    assert correction in said


def test_a_long_bad_line_does_not_leak_its_password(refusal):
    assert "secret" not in refusal(f"hg+https://me:{'secret' * 40}@example.org/a")


def test_the_default_source(write):
    with pytest.raises(InputError, match="no requirements"):
        default_sources()
    write("pyproject.toml", "[project]\nname = 'app'\ndependencies = []")
    for name in ("environment.yml", "setup.py", "requirements.txt", "requirements.in"):
        assert (write(name, ""),) == default_sources()
    write("pyproject.toml", "[project]\nname = 'app'\ndynamic = ['dependencies']")
    assert default_sources() == ("pyproject.toml",)


def test_a_marker_in_any_letter_case_keeps_its_values(read):
    (demand,) = read('lib ; Platform_System == "Linux" AND PYTHON_VERSION >= "3.9"').requirements
    assert demand.marker == 'platform_system == "Linux" and python_version >= "3.9"'


@pytest.mark.parametrize(
    ("marker", "fixes"),
    [
        ("platform_system == 'linux'", ['write "Linux"']),
        ('sys_platform!="Windows"', ['write "win32"']),
        ("sys_platform == 'linux' or platform_system == 'Darwin' or sys_platform == 'cygwin'", []),
    ],
)
def test_a_system_that_no_machine_reports_is_pointed_out(read, marker, fixes):
    assert [finding.fix for finding in read(f"lib ; {marker}").findings] == fixes
