import json
from pathlib import Path

import pytest

SAMPLE = (Path(__file__).parents[2] / "fixtures" / "formats" / "rules-v1.toml").read_text()


def test_list_filters_by_package_and_kind(project):
    listed = project.run("db list Huggingface_Hub").expect(0, "diffusers>=0.4,<0.29 needs huggingface-hub<0.26")
    assert "torch-numpy2" not in listed.out
    rules = json.loads(project.run("db list --kind feature --ignore-rule fsdp2 --format json").expect(0).out)["rules"]
    assert {rule["kind"] for rule in rules} == {"feature"}
    assert [rule["id"] for rule in rules if rule["ignored"]] == ["fsdp2"]


def test_show_gives_a_rule_or_all_that_is_known_of_a_package(project):
    project.run("db show torch-numpy2").expect(0, "torch<2.3 needs numpy<2", "pytorch/issues/107302")
    project.run("db show vllm").expect(0, "vllm-aimv2", "vllm-torch", "torch==2.5.1")
    project.run("db show torch-numpy").expect(2, "did you mean torch-numpy2")
    project.run("db show").expect(2, "name a rule")


def test_the_bundled_rules_and_the_format_sample_are_valid(project):
    project.write("team.toml", SAMPLE)
    assert project.run("db validate team.toml").expect(0, "rules are valid").out.count("\n") == 1
    project.run("db list --rules team.toml").expect(0, "acme-kernels-metadata", "acme-io-fork")


def test_rules_can_live_in_pyproject(project):
    rule = '[[tool.accelres.knowledge.bound]]\nid = "ours"\nreason = "why"\npackage = "lib"\nneeds = "<3"\n'
    project.write("pyproject.toml", rule)
    project.run("db validate").expect(0, "pyproject.toml: warning ours has no `evidence`, `trips`, `passes`")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('needs = "<2"', 'needs = "<3"', "does not trip the rule"),
        ('acme-io = "<3"', 'acme-io = "<4"', "'acme-io==3.0 acme-codec==2.0' trips the rule"),
        ("acme-io==2.9 acme-codec==2.0", "acme-io 2.9", "neither name==version"),
        ('also = ["acme_codec"]', 'also = ["other"]', "does not explain the example"),
        (', "acme-server==2.0 torch==2.6.0 --torch-backend=cu118"]', "]", "reaches the step that needs torch>=2.7"),
    ],
)
def test_a_rule_that_disagrees_with_its_cases_fails(project, old, new, words):
    project.write("team.toml", SAMPLE.replace(old, new))
    project.run("db validate team.toml").expect(1, "team.toml: error", words)
