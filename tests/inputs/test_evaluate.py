import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from accelres.inputs.evaluate import applies, clean_specifier, evaluate_metadata, expand_variables
from accelres.model.errors import InputError
from accelres.model.release import Direct
from accelres.model.target import Platform, Target

LINUX = Target("3.12", Platform.parse("linux"))
WINDOWS = Target("3.9", Platform.parse("windows"))


def evaluated(*lines, extras=(), target=LINUX):
    metadata = evaluate_metadata("My_App", "1.0", lines, extras, "", target)
    sections = {"": metadata.dependencies, **metadata.extras}
    return {extra: [str(dependency) for dependency in found] for extra, found in sections.items()}


def test_markers_follow_the_target_and_not_the_host():
    marker = "sys_platform == 'win32' and python_version < '3.10'"
    assert (applies(marker, WINDOWS), applies(marker, LINUX), applies(None, LINUX)) == (True, False, True)


def test_lines_are_sorted_into_their_extras():
    assert evaluated(
        "Base.Lib (>= 1, <2)",
        "gpu-lib[B,a]; extra == 'CUDA_12'",
        'old; python_version < "3" and extra == "cuda-12"',
        "either; extra == 'x' or extra == 'y'",
        "always; os_name == 'posix' or os_name == 'nt' and extra == 'x'",
        "reversed; 'y' == extra",
        extras=["empty"],
    ) == {
        "": ["base-lib>=1,<2", "always"],
        "empty": [],
        "cuda-12": ["gpu-lib[a,b]"],
        "x": ["either"],
        "y": ["either", "reversed"],
    }


def test_hundreds_of_self_referring_extras_in_a_ring_are_spelled_out():
    lines = [
        line for n in range(300) for line in (f"lib{n}; extra == 'e{n}'", f"my-app[e{(n + 1) % 300}]; extra == 'e{n}'")
    ]
    assert sorted(evaluated(*lines)["e7"]) == sorted(f"lib{n}" for n in range(300))


def test_a_reference_to_another_version_of_itself_is_kept():
    found = evaluated("my-app[a]==1.0; extra == 'same'", "my-app[a]>=2; extra == 'other'", "lib; extra == 'a'")
    assert (found["same"], found["other"]) == (["lib"], ["my-app>=2", "lib"])


def test_a_url_becomes_a_location():
    metadata = evaluate_metadata("a", "1", ["b @ git+https://example.org/b.git@v1#subdirectory=py"], (), "", LINUX)
    assert metadata.dependencies[0].direct == Direct("git", "https://example.org/b.git", False, "v1", "py")


@pytest.mark.parametrize(
    ("slip", "mended"),
    [
        (">=7.2.0<8.0.0", ">=7.2.0,<8.0.0"),
        (">=3.6.*", ">=3.6"),
        ("!=3.0*", "!=3.0.*"),
        ("!=~5.0", "!=5.0.*"),
        (">=3.6,", ">=3.6"),
        (">dev", ">0.0.0dev"),
        (">='2.7'", ">=2.7"),
        (">=9.0.0a1.0", ">=9.0.0a1"),
    ],
)
def test_slips_of_old_metadata_are_mended(slip, mended):
    assert evaluated(f"lib{slip}")[""] == [f"lib{mended}"]
    assert evaluate_metadata("a", "1", (), (), slip, LINUX).requires_python == mended


@pytest.mark.parametrize("line", ["lib >= banana", "lib; nonsense", "[x]", "lib[", "lib @", "lib; os_name ~= 'a'"])
def test_other_faults_name_the_line(line):
    with pytest.raises(ValueError, match="invalid requirement"):
        evaluated(line)


def test_variables(monkeypatch):
    monkeypatch.setenv("TOKEN", "t0")
    monkeypatch.delenv("UNSET", raising=False)
    assert expand_variables("a/${TOKEN}/$TOKEN") == "a/t0/$TOKEN"
    with pytest.raises(InputError, match="UNSET"):
        expand_variables("${UNSET}")


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["==", "!=", ">=", "<", "~=", "=", "=>"]),
            st.sampled_from(["", " "]),
            st.sampled_from(["1", "1.2", "2!1.0", "v3", "1.2.3"]),
            st.sampled_from(["", ".*", "rc1", ".post2", ".dev0", "+cu121", "a1.*", "+CPU", "-1", "."]),
        ).map("".join),
        max_size=3,
    ).map(", ".join)
)
def test_the_quick_path_agrees_with_packaging(specifier):
    try:
        expected = Requirement(f"lib{specifier}").specifier
    except InvalidRequirement:
        with pytest.raises(ValueError, match="not a version range"):
            clean_specifier(specifier)
    else:
        assert SpecifierSet(clean_specifier(specifier)) == expected
