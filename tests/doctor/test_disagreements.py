"""A missing name, module or keyword of a package that no rule covers."""

import pytest
from kit.environment import Environment
from kit.index import Wheel, serve

SITE = "/env/lib/python3.11/site-packages"
FREEZE = "app==1.0\nbase==9.0\nother==1.0\n"
OLD = {
    "base/__init__.py": "from .core import Client, Options, make\nfrom .core import make as helper",
    "base/extras.py": "",
    "base/core.py": """
from dataclasses import dataclass
def make(old=0): ...
class Root:
    def __init__(self, proxies=None):
        self.pool = 1
class Client(Root): ...
@dataclass
class Options:
    strategy: str = ""
""",
}
NEW = {
    "base/__init__.py": "from .core import Client, Options, make\nfresh = 1",
    "base/core.py": OLD["base/core.py"]
    .replace("old", "a")
    .replace("proxies", "b")
    .replace("pool", "c")
    .replace("strategy", "d"),
}
USES = "import other\nimport base\nfrom base import helper"
WHEELS = [
    *(Wheel("base", f"{n}.0", files=OLD if n < 6 else NEW) for n in range(1, 13)),
    *(
        Wheel(
            "app",
            f"{n}.0",
            ["base", 'plug-in>=2; extra == "all"'],
            files={"app/__init__.py": USES * (n < 3)},
            extras=["all"],
        )
        for n in range(1, 5)
    ),
    Wheel("other", "1.0"),
    Wheel("plug-in", "2.0", files={"plugin/__init__.py": ""}),
    Wheel("stranger", "1.0"),
]


def traceback(source, error, file=f"{SITE}/app/__init__.py", listed=FREEZE):
    return (
        f'Traceback (most recent call last):\n  File "{file}", line 3, in <module>\n    {source}\n{error}\n\n{listed}'
    )


NAME = ("from base import helper", f"ImportError: cannot import name 'helper' from 'base' ({SITE}/base/__init__.py)")
KEYWORD = "TypeError: {}() got an unexpected keyword argument '{}'".format
CASES = {
    "name": NAME,
    "attribute": ("base.helper()", "AttributeError: module 'base' has no attribute 'helper'"),
    "module": ("import base.extras", "ModuleNotFoundError: No module named 'base.extras'"),
    "keyword": ("base.make(old=1)", KEYWORD("make", "old")),
    "inherited constructor": ("super().__init__(**options)", KEYWORD("Root.__init__", "proxies")),
    "constructor before Python 3.10": ("Client(proxies=1)", KEYWORD("__init__", "proxies")),
    "dataclass": ("Options(strategy='')", KEYWORD("Options.__init__", "strategy")),
    "member": ("client.pool", "AttributeError: 'Client' object has no attribute 'pool'"),
}


@pytest.fixture
def server(project):
    with serve({"simple": WHEELS}) as running:
        project.use_index(f"{running.url}/simple")
        yield running


@pytest.mark.parametrize("case", ["name", "attribute", "module", "keyword"])
def test_both_packages_are_named_without_the_network(project, server, case):
    project.run("doctor -", traceback(*CASES[case])).expect(1, "app 1.0", "base 9.0", "--online")
    assert not server.requests


@pytest.mark.parametrize("case", CASES)
def test_online_names_the_release_and_the_command(project, server, case):
    outcome = project.run("doctor - --online", traceback(*CASES[case]))
    outcome.expect(1, "app 1.0", "went in base 6.0", 'run: accelres pip install "base<6.0"')


def test_a_release_of_the_importer_that_no_longer_wants_the_name(project, server):
    project.run("doctor - --online", traceback(*NAME)).expect(1, "or app>=3.0")


def test_the_owner_of_a_class_that_the_user_calls_is_found_among_the_listed_packages(project, server):
    text = traceback(*CASES["dataclass"], file="train.py")
    project.run("doctor -", text).expect(0, "warning missing-keyword your code", "No certain fault")
    project.run("doctor - --online", text).expect(1, "base<6.0")


@pytest.mark.parametrize("listed", ["base==2.0", ""], ids=["listed", "no versions"])
def test_a_name_that_came_later(project, server, listed):
    text = traceback("base.fresh", "AttributeError: module 'base' has no attribute 'fresh'", listed=listed)
    project.run("doctor - --online", text).expect(1, "came in base 6.0", '"base>=6.0"')


def test_no_version_is_advised_where_none_would_help(project, server):
    has_it = project.run("doctor - --online", traceback(*NAME, listed="base==2.0")).expect(1, "base 2.0 has it")
    typo = traceback("base.hepler", "AttributeError: module 'base' has no attribute 'hepler'")
    assert "pip install" not in has_it.out + project.run("doctor - --online", typo).expect(1, "spelling").out


def test_a_package_is_advised_only_on_evidence(project, server):
    def importing(module):
        return traceback(f"import {module}", f"ModuleNotFoundError: No module named '{module}'")

    project.run("doctor - --online", importing("plugin")).expect(1, 'pip install "plug-in>=2"', "app[all]")
    assert "pip install" not in project.run("doctor - --online", importing("stranger")).expect(1, "stranger").out
    assert not [path for path in server.requests if "stranger" in str(path)]


def test_an_index_that_cannot_be_reached_leaves_the_offline_answer(project):
    project.env["ACCELRES_HTTP_RETRIES"] = "0"
    project.run("doctor - --online", traceback(*NAME)).expect(1, "base 9.0 does not have", "index-unread")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (traceback("import imp", "ModuleNotFoundError: No module named 'imp'"), "which Python 3.12 dropped"),
        (traceback("", "AttributeError: module 'inspect' has no attribute 'getargspec'"), "this Python does not have"),
        (traceback("", "ImportError: cannot import name 'helper' from 'base' (/home/me/base.py)"), "hides base 9.0"),
        (traceback(*NAME, file=f"{SITE}/base/core.py"), '--force-reinstall --no-deps "base==9.0"'),
        (traceback(*NAME, file=r"C:\env\Lib\site-packages\app\db.py"), "app 1.0 uses"),
        (f"File {SITE}/app/db.py:3\n----> 3 {NAME[0]}\n\n{NAME[1]}", "app uses base.helper"),
        (f"{SITE}/app/db.py:3: in <module>\n    {NAME[0]}\nE   {NAME[1]}", "app uses base.helper"),
        (
            traceback("", "ModuleNotFoundError: No module named 'sklearn.gone'", listed="scikit-learn==1.5.0"),
            "scikit-learn 1.5.0",
        ),
        (
            traceback(
                f'Client(old=1)\n  File "{SITE}/base/wrap.py", line 9, in inner\n    return f(*args, **kwargs)',
                KEYWORD("Client.__init__", "old"),
            ),
            "app 1.0 passes old= to Client(), which does not take it in base 9.0",
        ),
    ],
)
def test_who_disagrees(project, text, words):
    project.run("doctor -", text).expect(1, words)


def test_a_fault_between_the_users_own_files_is_left_alone(project):
    text = traceback("", "ImportError: cannot import name 'a' from 'utils' (/home/me/utils.py)", file="train.py")
    assert "missing-" not in project.run("doctor -", text).expect(0).out


@pytest.fixture
def environment(project):
    made = Environment(project.path / ".venv")
    for name, version, files in (("app", "1.0", {"app/__init__.py": "from base import helper"}), ("base", "9.0", NEW)):
        made.write(f"{made.add(name, version)}/RECORD", "".join(f"{file},,\n" for file in files))
        for file, text in files.items():
            made.write(file, text)
    return made


def test_in_an_environment_the_release_is_named_unasked(project, server, environment):
    project.run("doctor --gpu none").expect(1, "went in base 6.0", 'run: accelres pip install "base<6.0"')


def test_offline_an_environment_is_examined_without_the_index(project, server, environment):
    project.run("doctor --gpu none --offline").expect(1, "app 1.0 uses base.helper")
    assert not server.requests


def test_a_traceback_from_the_active_environment_takes_its_versions(project, server, environment):
    crash = project.call(environment.interpreter.executable, "-c", "import app").err
    project.run("doctor -", crash).expect(1, "app 1.0 uses base.helper, which base 9.0", '"base<6.0"')
