from pathlib import Path

import pytest

from accelres.knowledge.database import Knowledge
from accelres.knowledge.findings import Stack, evaluate, evaluate_lock
from accelres.knowledge.rule_cases import read_case
from accelres.knowledge.signatures import explain_text
from accelres.model.build import Backend, Build
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.model.lock import Lock, LockedPackage
from accelres.model.target import Gpu, Platform, Target
from accelres.support.versions import matches

SAMPLE = Path(__file__).parents[2] / "fixtures" / "formats" / "rules-v1.toml"
KNOWLEDGE = Knowledge.load()


def found(case, knowledge=KNOWLEDGE):
    return {finding.rule: finding for finding in evaluate(knowledge, read_case(case))}


@pytest.mark.parametrize(
    ("specifier", "version", "expected"),
    [
        (">=2.4", "2.4.0a0+git1234", True),
        ("<2.4", "2.4.0a0+git1234", False),
        (">=2.3", "2.3.0.dev20240309+rocm6.0", True),
        ("==2.5.1", "2.5.1+cu121", True),
        ("==2.6.0+cu126", "2.6.0+cu124", False),
        ("!=1.4.0a0", "1.4.0a0", False),
        ("!=1.4.0a0", "1.4.0a1", True),
        ("<1", "1.0.0rc1", False),
        ("", "unknown", True),
        (">=1", "unknown", False),
    ],
)
def test_matching(specifier, version, expected):
    assert matches(specifier, version) is expected


def test_a_lock_must_hold_each_addition_unless_it_is_excluded():
    def is_missed(lock, **options):
        return "torch-needs-packaging" in {finding.rule for finding in evaluate_lock(KNOWLEDGE, lock, **options)}

    lock = Lock(Target("3.11", Platform.parse("linux")), None, (LockedPackage("torch", "2.1.2"),))
    assert is_missed(lock)
    assert not is_missed(lock._replace(options={"exclude": ("Packaging",)}))
    assert not is_missed(lock, excluded=["packaging"])
    assert not is_missed(lock, excluded=None)


def test_a_bound_names_both_ways_out_and_the_line():
    pins = {"diffusers": "0.24.0", "huggingface-hub": "0.26.2"}
    (finding,) = evaluate(KNOWLEDGE, Stack(pins, places={"diffusers": Place("requirements.txt", 2)}))
    assert finding.cause.startswith("diffusers 0.24.0 needs huggingface-hub<0.26, not 0.26.2: ")
    assert finding.fix == "use huggingface-hub<0.26, or diffusers>=0.29"
    assert (finding.severity, str(finding.place)) == ("error", "requirements.txt:2")


def test_steps_give_one_finding_whose_fixes_both_clear_the_rule():
    finding = found("transformers==5.20.0 torch==2.3.1")["transformers-torch-minimum"]
    assert finding.fix == "use torch>=2.6, or transformers<5.1"


def test_steps_for_different_packages_give_a_finding_each():
    findings = evaluate(KNOWLEDGE, read_case("accelerate==0.20.3 tensorboard==2.20.0 setuptools==82.0.0"))
    assert [finding.fix for finding in findings] == [
        "use setuptools<82, or accelerate>=0.21",
        "use setuptools<82, or tensorboard>=2.21",
    ]


@pytest.mark.parametrize("pins", [{"torch": "2.2.2"}, {"numpy": "2.0.0"}, {"torch": "2.2.2", "numpy": "unknown"}])
def test_a_bound_needs_both_versions(pins):
    assert evaluate(KNOWLEDGE, Stack(pins)) == []


def test_without_its_feature_a_bound_is_a_warning_that_names_it():
    pins = "transformers==4.57.6 torch==2.5.1"
    warning = found(pins)["transformers-torch-load"]
    assert warning.severity == "warning"
    assert "--feature checkpoint-resume" in warning.fix
    assert found(f"{pins} --feature=checkpoint_resume")["transformers-torch-load"].severity == "error"


def test_a_platform_rule_is_silent_without_a_target():
    assert evaluate(KNOWLEDGE, Stack({"torch": "2.3.1", "numpy": "2.0.0"})) == []


def test_errors_come_first():
    pins = "bitsandbytes==0.46.1 torch==2.2.2 numpy==2.0.0 onnxruntime==1.20 onnxruntime-gpu==1.20"
    findings = found(f"{pins} --feature=checkpoint-resume").values()
    assert [finding.severity for finding in findings] == ["error", "warning", "note"]


def test_builds_and_companions_are_reported_with_the_rules():
    target = Target("3.11", Platform.parse("linux"), (Gpu("nvidia", "sm_120"),))
    build = Build("2.5.1", Backend.parse("cu124"), "pypi", ("8.0", "9.0"))
    stack = Stack({"torch": "2.5.1", "torchvision": "0.19.1"}, build, target, places={"torchvision": Place("in", 2)})
    findings = {finding.rule: finding for finding in evaluate(KNOWLEDGE, stack)}
    assert "sm_120" in findings["torch-fit"].cause
    assert findings["torchvision-torch"].place == Place("in", 2)
    lifted = evaluate(Knowledge.load(ignore=["torchvision-torch"]), stack)
    assert [finding.rule for finding in lifted] == ["torch-fit"]


def test_rules_can_be_lifted():
    case = "torch==2.1.2 numpy==2.0.0 setuptools==69.5.1 --feature=device-mesh"
    assert set(found(case)) == {"device-mesh", "torch-numpy2"}
    assert set(found(case, Knowledge.load(ignore=["device-mesh"]))) == {"torch-numpy2"}
    assert set(found(case, Knowledge.load(enabled=False))) == {"device-mesh"}


def test_an_unknown_feature_gets_a_suggestion():
    with pytest.raises(InputError) as raised:
        KNOWLEDGE.feature("devicemesh")
    assert "device-mesh" in raised.value.hint


def test_the_sample_reads_as_every_kind():
    knowledge = Knowledge.load(rule_files=[SAMPLE])
    assert knowledge.compiled("acme-kernels").arch_variables == ("ACME_ARCHS",)
    assert knowledge.compiled("acme-io") is None
    assert knowledge.declared_metadata[-1][:2] == ("acme-kernels", ">=1")
    assert knowledge.extra_bounds[-1][1:4] == ("acme-server", "io", "acme-io")
    assert (knowledge.pinners[0], knowledge.pinners[-1]) == ("vllm", "acme-server")


def test_frames_choose_between_rules_with_one_error():
    error = "ImportError: cannot import name 'cached_download' from 'huggingface_hub'"
    answers = [
        [finding.rule for finding in explain_text(KNOWLEDGE, f'  File "{file}", line 1, in <module>\n{error}')]
        for file in ("diffusers/utils/x.py", "C:\\env\\sentence_transformers\\util.py", "app.py")
    ]
    assert answers == [["diffusers-cached-download"], ["sentence-transformers-cached-download"], ["hub-removed-name"]]


def test_known_versions_sharpen_or_rule_out_an_answer():
    error = "UserWarning: Failed to initialize NumPy: _ARRAY_API not found"
    (finding,) = explain_text(KNOWLEDGE, error, {"torch": "2.2.0", "numpy": "2.0.0"})
    assert finding.cause.startswith("torch 2.2.0 needs numpy<2, not 2.0.0")
    assert explain_text(KNOWLEDGE, error, {"torch": "2.6.0"}) == []


def test_a_repeated_error_is_explained_once_and_in_order():
    text = "operator torchvision::nms does not exist\n" * 3 + "module 'mpmath' has no attribute 'rational'"
    assert [finding.rule for finding in explain_text(KNOWLEDGE, text)] == ["torchvision-operators", "sympy-mpmath"]
