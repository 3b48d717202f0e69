"""Asking the hosts: hashes, GitHub's API, failures, pages in another form, and a team's own source."""

import hashlib
import json
import re

import pytest
from kit.hosts import TAG, Renamed, serve_hosts
from kit.index import Wheel, login_page, serve, status, truncate
from kit.project import closed_port

from accelres.index import hosts as hosts_module
from accelres.index.client import IndexConfig, PackageIndex
from accelres.model.errors import NetworkError
from accelres.model.target import Platform, Target

REPOSITORY = "Dao-AILab/flash-attention"
FLASH, SCATTER = "torch==2.8.0, flash-attn", "torch==2.8.0, torch-scatter"
CUDA_12 = "a100 --driver 575.57.08"


def test_a_file_without_a_digest_is_hashed_and_its_signed_address_is_not_locked(lock, project, hosts):
    for name in ("requirements.lock", "pylock.toml"):
        lock("torch==2.6.0, flash-attn", f"--prebuilt publishers -o {name}").expect(0)
        url = re.search(r"http\S+cxx11abiFALSE\S+\.whl", project.read(name))[0]
        assert url.startswith(f"{hosts.url}/github.com/{REPOSITORY}/releases/download/v2.7.4.post1/")
        assert "Signature" not in project.read(name) and hosts.asked("objects.githubusercontent.com")
        content, _ = hosts.site[url.removeprefix(hosts.url).replace("%2B", "+")]
        assert hashlib.sha256(content).hexdigest() in project.read(name)


def test_an_address_that_is_listed_with_two_hashes_is_hashed_by_download(lock, project, hosts):
    replaced = Wheel("sglang-kernel", "0.4.4+cu129", ["torch==2.11.0"], TAG, {"rebuilt": ""})
    hosts.sglang("cu129", [replaced])
    lock("sglang-kernel", gpu=CUDA_12).expect(0)
    assert re.findall(r"\.whl \\\s+--hash=sha256:(\w+)\n", project.read()) == [replaced.sha256]


def test_releases_are_listed_in_pages_and_cached(lock, project, hosts):
    for number in range(120):
        hosts.github(REPOSITORY, f"fa4-v4.0.0.beta{number}", [])
    label = "cu12torch2.8cxx11abiTRUE"
    hosts.github(REPOSITORY, "v2.9.0", [Renamed("flash-attn", "2.9.0", [], TAG, label=label)], draft=True)
    lock(FLASH).expect(0)
    assert project.pins["flash-attn"] == "2.8.3+cu12torch2.8cxx11abitrue"
    lock("torch==2.6.0, flash-attn", "--prebuilt publishers -o other.lock").expect(0, "2.7.4.post1+")
    assert len(hosts.asked("api.github.com")) == 2


def test_a_tag_need_not_be_named_after_its_version_and_container_builds_are_passed_over(lock, project, hosts):
    labels = ("cu12torch2.8cxx11abiTRUE", "cu13torch26.02cxx11abiTRUE")
    wheels = [Renamed("causal-conv1d", "1.6.1", ["torch"], TAG, label=label) for label in labels]
    hosts.github("Dao-AILab/causal-conv1d", "v1.6.1.post4", wheels)
    lock("causal-conv1d").expect(0)
    assert project.pins == {"causal-conv1d": "1.6.1+cu12torch2.8cxx11abitrue", "torch": "2.8.0"}


@pytest.mark.parametrize(("requirements", "gpu"), [(FLASH, "h100"), ("vllm", CUDA_12), (SCATTER, "h100")])
def test_a_second_lock_needs_no_network(lock, project, hosts, requirements, gpu):
    lock(requirements, gpu=gpu).expect(0)
    hosts.requests.clear()
    lock(requirements, "--prebuilt publishers --offline -o pylock.toml", gpu).expect(0, "from publishers")
    assert not hosts.requests


def test_the_token_never_goes_to_a_mirror(lock, project, hosts):
    project.env["GITHUB_TOKEN"] = "made-up"
    lock(FLASH).expect(0)
    assert hosts.asked("api.github.com") and not any("Authorization" in headers for headers in hosts.headers)


@pytest.fixture
def api(monkeypatch, tmp_path, hosts):
    """The hosts as seen without a mirror, with the stand-in at the address of GitHub's API."""
    monkeypatch.setattr(hosts_module, "GITHUB_API", f"{hosts.url}/api.github.com")
    monkeypatch.setenv("GITHUB_TOKEN", "made-up")
    with PackageIndex(IndexConfig(None, cache_dir=tmp_path), Target("3.12", Platform.parse("linux"))) as index:
        yield index.hosts


def test_the_token_goes_to_the_api_and_not_where_that_redirects(api, hosts):
    with serve_hosts() as elsewhere:
        elsewhere.github("moved/here", "v1", [Wheel("kernels", "1")])
        hosts.fail("/repos/was/", status(301, location=f"{elsewhere.url}/api.github.com/repos/moved/here/releases"))
        (listed,) = api.release_assets("was/there")
    assert listed.file.url == "https://github.com/moved/here/releases/download/v1/kernels-1-py3-none-any.whl"
    assert [headers["Authorization"] for headers in (*hosts.headers, *elsewhere.headers)] == ["Bearer made-up", None]


@pytest.mark.parametrize(
    ("fault", "hint"),
    [
        (status(403, x_ratelimit_remaining="0"), "set GITHUB_TOKEN"),
        (status(429, x_ratelimit_remaining="0"), "set GITHUB_TOKEN"),
        (status(401), "renew GITHUB_TOKEN"),
        (status(404), "repository"),
    ],
)
def test_a_refusal_of_the_api_says_what_to_do(api, hosts, fault, hint):
    hosts.fail("/repos/", fault)
    with pytest.raises(NetworkError) as raised:
        api.release_assets(REPOSITORY)
    assert hint in raised.value.hint


@pytest.mark.parametrize(("requirements", "gpu"), [(FLASH, "h100"), ("vllm", CUDA_12), (SCATTER, "h100")])
def test_a_source_that_is_unreachable_or_blocked_is_exit_3(lock, project, hosts, requirements, gpu):
    hosts.fail("", status(403))
    lock(requirements, gpu=gpu).expect(3, "403")
    project.env |= {"ACCELRES_PREBUILT_MIRROR": closed_port(), "ACCELRES_HTTP_RETRIES": "0"}
    lock(requirements, gpu=gpu).expect(3, "cannot reach")
    assert not (project.path / "requirements.lock").exists()


def test_a_bucket_that_only_lacks_the_page_is_not_blocked(lock, hosts):
    lock("vllm==0.25.0", gpu=CUDA_12).expect(1, "vllm 0.25.0")
    assert hosts.asked("/wheels.vllm.ai/0.25.0/")


def test_a_mirror_that_lacks_a_source_is_reported(lock, hosts):
    hosts.releases.clear()
    lock(FLASH).expect(0, "lists nothing at", "MIRROR/HOST/PATH")
    lock("pyg-lib", f"--prebuilt astral --prebuilt-mirror {hosts.url}/wrong").expect(1, "MIRROR/HOST/PATH")
    lock(FLASH, "--prebuilt astral --prebuilt-mirror folder").expect(2, "not an http or https URL")


def json_reply(value):
    return status(200, json.dumps(value), content_type="application/json")


def renamed_to(name):
    return status(200, f'<html><body><a href="{name}">{name}</a></body></html>')


@pytest.mark.parametrize(
    ("requirements", "path", "fault", "words"),
    [
        (FLASH, "api.github.com", login_page, "is not a list of GitHub releases"),
        (FLASH, "api.github.com", json_reply({"message": "moved"}), "is not a list of GitHub releases"),
        (FLASH, "api.github.com", json_reply([{"tag_name": "v1"}]), "is not a list of GitHub releases"),
        (FLASH, "astral.sh/simple/cu128", json_reply({"projects": []}), "no list of files"),
        (FLASH, "astral.sh/simple/cu128", json_reply({"files": [{"url": 3}]}), "malformed entry"),
        (SCATTER, r"cu128\.html", login_page, "may be a login page"),
        (SCATTER, r"cu128\.html", truncate, "cannot fetch"),
        (SCATTER, r"torch-2\.8.*html", renamed_to(f"torch_scatter-2.1.2+torch2.8.cuda128-{TAG}.whl"), "known form"),
        ("vllm==0.24.0+cu129", r"/0\.24\.0/$", login_page, "links to no folders"),
    ],
)
def test_a_page_in_another_form_is_an_error(lock, project, hosts, requirements, path, fault, words):
    project.env["ACCELRES_HTTP_RETRIES"] = "0"
    hosts.fail(path, fault)
    lock(requirements, "--prebuilt publishers --prebuilt astral").expect(3, words, hosts.url)


def test_a_label_outranks_the_page_that_lists_it(lock, project, hosts):
    hosts.pyg("2.9.0+cu128", [Wheel("torch-scatter", "2.1.2+pt28cu128", [], TAG)])
    lock("torch==2.9.1, torch-scatter").expect(0, "will be built from source")


def team_rules(project, *lines):
    head = 'format = 1\n[[source]]\nid = "acme"\nreason = "We build them."\nevidence = "our own builds"\n'
    packages = "" if any(line.startswith("packages") for line in lines) else 'packages = ["kernels"]\n'
    project.write("rules.toml", head + packages + "\n".join(lines) + "\n")


@pytest.mark.parametrize(
    ("page", "more", "folder", "version"),
    [
        ("wheels/", r"labels = ['(?P<backend>cu\d+)torch(?P<torch>[\d.]+)']", "wheels", "1.0+cu128torch2.8.0"),
        ("wheels/", r"""labels = ['PT(?P<torch>\d+)']""" + '\nversions = ">=1"', "wheels", "1.0+pt28"),
        ("{backend}/{name}/", r"labels = ['t(?P<torch>\d+)']", "cu128", "1.0+t28"),
        ("torch{torch}/", "labels = ['']", "torch2.8", "1.0"),
        ("{version}/{backend}/{name}/", "labels = ['']", "1.0/cu128", "1.0"),
    ],
)
def test_a_team_describes_a_source_of_its_own(lock, project, page, more, folder, version):
    wheel = Wheel("kernels", version, ["torch==2.8.*"], TAG)
    with serve({folder: [wheel]}, hashes=False) as server:
        team_rules(project, f'page = "{server.url}/{page}"', more)
        lock("torch, kernels", "--rules rules.toml -o plain.lock").expect(0)
        assert not server.requests
        lock("torch, kernels", "--rules rules.toml --prebuilt acme").expect(0, "from acme")
    assert project.pins == {"kernels": version, "torch": "2.8.0"} and wheel.sha256 in project.read()


def test_a_teams_source_may_need_a_login_and_state_facts(lock, project):
    with serve({"wheels": [Wheel("kernels", "1.0+cu128.t28", [], TAG)]}, login="ci:made-up") as server:
        project.env["NETRC"] = str(project.write("netrc", "machine 127.0.0.1 login ci password made-up\n"))
        facts = 'facts = [{ backend = "cuda", kernels = ["9.0a"] }, { backend = "rocm", unusable = true }]'
        team_rules(
            project, f'page = "{server.url}/wheels/"', r"labels = ['(?P<backend>cu\d+)\.t(?P<torch>\d+)']", facts
        )
        options = "--rules rules.toml --prebuilt acme"
        lock("torch==2.8.0, kernels", options, "a100").expect(0, "has no kernels for sm_80")
        lock("torch==2.8.0, kernels", options).expect(0, "from acme")
    assert "made-up" not in project.read()


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["labels = ['']"], "give `page` or `repository`"),
        (["labels = ['(']", 'repository = "a/b"'], "not a regular expression"),
        (["labels = ['(?P<cuda>.*)']", 'repository = "a/b"'], "torch, backend and abi"),
        (["labels = ['']", 'page = "http://127.0.0.1/{cuda}/"'], "{backend}"),
        (["labels = ['']", 'page = "http://127.0.0.1/{version}/{torch}/"'], "takes torch from"),
        (["labels = ['']", 'repository = "a/b"', 'packages = ["torchvision"]'], "--torch-index-url"),
    ],
)
def test_a_mistake_in_a_source_is_bad_input(lock, project, lines, words):
    team_rules(project, *lines)
    lock("kernels", "--rules rules.toml --prebuilt acme").expect(2, "rules.toml", words)
