import pytest

from accelres.inputs.evaluate import applies
from accelres.inputs.reading import declared_choices, is_unread_project, read_inputs
from accelres.inputs.toml_nodes import Node
from accelres.model.demand import DeclaredMetadata
from accelres.model.release import Direct
from accelres.model.target import Platform, Target

PYTORCH = "https://download.pytorch.org/whl"
HOST = "https://example.org"
TOML = "pyproject.toml"
LINUX, MAC = (Target("3.12", Platform.parse(name)) for name in ("linux", "macos"))
APP = """
    [project]
    name = "My.App"
    description = '''
    dependencies = ["decoy"]'''
    requires-python = ">= 3.10"
    dependencies = [
        # "commented",
        "base>=1", 'second',

        "marked; os_name == 'nt'",
    ]
    [project.optional-dependencies]
    Train_GPU = ["trainer"]
    all = ["my-app[train-gpu, all]; sys_platform == 'linux'", "rest"]
    [dependency-groups]
    lint = ["linter", {include-group = "Test"}]
    test = ["tester", "my-app[train-gpu]", {include-group = "lint"}]
    """


def placed(demands):
    return [(str(demand), demand.place.line) for demand in demands]


def names(demands, target=LINUX):
    return sorted({demand.name for demand in demands if applies(demand.marker, target)})


def test_dependencies_keep_their_lines(read):
    inputs = read(APP, TOML)
    assert placed(inputs.requirements) == [("base>=1", 8), ("second", 8), ("marked", 10)]
    assert (inputs.requires_python, inputs.projects, inputs.files) == (">=3.10", (".",), (TOML,))
    assert declared_choices(TOML) == (("train-gpu", "all"), ("lint", "test"))


def test_every_toml_form_has_its_line():
    text = (
        'a = """x\n[y]""""\n"b.c".d = [[1],\n [2.5, {e = "#"}]]\n[[t]]\n[[t]]\n'
        "[[t.u]]\nv = 1979-05-27 07:32:00\n[t.w]\nx=1"
    )
    document = Node.parse(text, "f")
    second = document.get("t").entries()[1]
    assert document.get("b.c", "d").entries()[1].entries()[1].get("e").place.line == 4
    assert (second.place.line, second.get("u").entries()[0].get("v").place.line) == (6, 8)
    assert (second.get("w", "x").place.line, second.get("w", "absent").place.line) == (10, 9)


def test_an_extra_that_refers_to_others_passes_on_its_marker(read):
    requirements = read(APP, TOML, extras=["ALL"]).requirements
    assert names(requirements) == ["base", "rest", "second", "trainer"]
    assert names(requirements, MAC) == ["base", "rest", "second"]


def test_groups_include_each_other_and_extras(read):
    assert names(read(APP, TOML, groups=["lint"]).requirements) == ["base", "linter", "second", "tester", "trainer"]


def test_hundreds_of_extras_that_all_refer_to_each_other(read):
    extras = "".join(f'e{n} = ["lib{n}", "app[e{(n + 1) % 500},e{n * 7 % 500}]"]\n' for n in range(500))
    inputs = read(f'[project]\nname = "app"\n[project.optional-dependencies]\n{extras}', TOML, extras=["e1"])
    assert len(inputs.requirements) == 500


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (APP, {"extras": ["train"]}, ["extra `train`", "did you mean train-gpu"]),
        (APP, {"groups": ["docs"]}, ["group `docs`", "lint, test"]),
        ("[project]\n\ndependencies = 'torch'", {}, ["pyproject.toml:3", "a string where a list"]),
        ("[project]\ndependencies = [\n'a',\n2]", {}, ["pyproject.toml:4", "where a string"]),
        ("[project]\ndependencies = [\n'torch=2.1']", {}, ["pyproject.toml:3", "torch==2.1"]),
        ("[project]\nrequires-python = '3.10'", {}, ["pyproject.toml:2", ">=3.10"]),
        ("[project]\nname = 'a'\ndependencies = ['a[x]']", {}, ["pyproject.toml:3", "no extra `x`"]),
        (f"[project]\ndependencies = ['a -i {HOST}/b']", {}, ["pyproject.toml:2", "has an option"]),
        ("[tool.poetry.dependencies]\na = {source = 'x'}", {}, ["pyproject.toml:2", "not declared"]),
        ("[project]\n<<<<<<< HEAD\n", {}, ["pyproject.toml:2", "merge"]),
        ("[dependency-groups]\na = [{include-group = 'b'}]", {"groups": ["a"]}, ["pyproject.toml:2", "not declared"]),
        ("project.dependencies = ['a']\ntool.uv.sources.a.index = 'x'", {}, ["pyproject.toml:2", "not declared"]),
        ("project.dependencies = ['a']\ntool.uv.sources.a.workspace = true", {}, ["pyproject.toml:2", "member"]),
    ],
)
def test_a_mistake_gets_its_line(refusal, text, options, words):
    said = refusal(text, TOML, **options)
    assert [word for word in words if word not in said] == []


UV_TORCH = f"""
    [project]
    dependencies = ["torch", "private"]
    optional-dependencies = {{cpu = [], gpu = []}}
    [tool.uv]
    conflicts = [[{{extra = "cpu"}}, {{extra = "gpu"}}]]
    [tool.uv.sources]
    torch = [
        {{index = "cpu", extra = "cpu"}},
        {{index = "cuda", marker = "extra == 'gpu' and sys_platform == 'linux'"}},
    ]
    private = {{index = "ours"}}
    [[tool.uv.index]]
    name = "cpu"
    url = "{PYTORCH}/cpu"
    explicit = true
    [[tool.uv.index]]
    name = "cuda"
    url = "{PYTORCH}/cu128"
    explicit = true
    [[tool.uv.index]]
    name = "ours"
    url = "{HOST}/ours"
    explicit = true
    """


@pytest.mark.parametrize(
    ("extras", "target", "expected"),
    [(["cpu"], MAC, [("cpu", 8)]), (["gpu"], LINUX, [("cu128", 9)]), (["gpu"], MAC, []), ([], LINUX, [])],
)
def test_uv_sources_choose_the_backend_by_extra_and_marker(read, extras, target, expected):
    inputs = read(UV_TORCH, TOML, extras=extras)
    assert [(str(h.backend), h.place.line) for h in inputs.backend_hints if applies(h.marker, target)] == expected
    assert (inputs.package_indexes, inputs.extra_index_urls) == ({"private": f"{HOST}/ours"}, ())
    assert not inputs.findings


def test_conflicting_extras_are_refused(refusal):
    assert "--extra cpu together with --extra gpu" in refusal(UV_TORCH, TOML, extras=["cpu,gpu"])


def test_uv_sources_that_are_locations(read):
    inputs = read(
        f"""
        [project]
        dependencies = ["a>=1", "b", "c", "d @ {{root:uri}}/d"]
        [tool.uv.sources]
        a = {{git = "{HOST}/a.git", tag = "v1", subdirectory = "py"}}
        b = {{path = "../b", editable = true}}
        c = {{url = "{HOST}/c-1+cu12torch2.6-py3-none-any.whl", marker = "sys_platform == 'linux'"}}
        """,
        "app/pyproject.toml",
    )
    assert [(demand.name, demand.direct) for demand in inputs.requirements if applies(demand.marker, MAC)] == [
        ("a", Direct("git", f"{HOST}/a.git", False, "v1", "py")),
        ("b", Direct("directory", "./b", editable=True)),
        ("c", None),
        ("d", Direct("directory", "./app/d")),
    ]
    assert (names(inputs.constraints), names(inputs.constraints, MAC)) == (["torch"], [])


def test_a_workspace_member_inherits_from_the_root(read, write):
    write(TOML, "[tool.uv.workspace]\nmembers = ['libs/*']\n[tool.uv.sources]\ndeep = {workspace = true}")
    write("libs/core/pyproject.toml", "[project]\nname = 'core'\ndependencies = ['deep']")
    write("libs/deep/pyproject.toml", "[project]\nname = 'deep'")
    app = "project = {name = 'app', dependencies = ['core']}\ntool.uv.sources.core.workspace = true"
    inputs = read(app, "libs/app/pyproject.toml")
    assert [demand.direct for demand in (*inputs.requirements, *inputs.constraints)] == [
        Direct("directory", "./libs/core", editable=True),
        Direct("directory", "./libs/deep", editable=True),
    ]
    assert not inputs.findings


def test_uv_settings_are_honoured(read):
    inputs = read(
        f"""
        [tool.uv]
        constraint-dependencies = ["numpy<2"]
        override-dependencies = ["pillow>=10"]
        exclude-dependencies = ["OpenCV_Python"]
        dev-dependencies = ["tester"]
        exclude-newer = 2025-06-30
        prerelease = "allow"
        no-build-package = ["heavy"]
        package = false
        resolution = "highest"
        index = [{{url = "{HOST}/a"}}, {{url = "{HOST}/b", default = true}}, {{url = "wheels", format = "flat"}}]
        pip.torch-backend = "cu126"
        [[tool.uv.dependency-metadata]]
        name = "Flash_Attn"
        version = "2.6.3"
        requires-dist = ["torch", "einops"]
        """,
        TOML,
        groups=["dev"],
    )
    demands = (*inputs.requirements, *inputs.constraints, *inputs.overrides)
    assert placed(demands) == [("tester", 5), ("numpy<2", 2), ("pillow>=10", 3)]
    assert (inputs.exclusions, inputs.exclude_newer, inputs.pre) == (("opencv-python",), "2025-06-30", True)
    assert (inputs.index_url, inputs.extra_index_urls, inputs.find_links) == (
        f"{HOST}/b",
        (f"{HOST}/a",),
        ("./wheels",),
    )
    assert (inputs.only_binary, str(inputs.backend_hints[0].backend)) == (("heavy",), "cu126")
    assert inputs.declared_metadata == (DeclaredMetadata("flash-attn", "==2.6.3", ("torch", "einops")),)
    assert not inputs.findings


@pytest.mark.parametrize(
    "setting",
    [
        "uv.resolution = 'lowest'",
        "uv.index-strategy = 'unsafe-best-match'",
        "uv.https-proxy = 'http://proxy.example'",
        "uv.setting-of-the-future = true",
        "pdm.source = [{url = 'x'}]",
    ],
)
def test_any_other_setting_is_reported(read, setting):
    (finding,) = read(f"[tool]\n{setting}", TOML).findings
    assert setting.partition(" ")[0] in finding.cause
    assert finding.place.line == 2


def test_the_sources_of_a_required_folder_are_reported(read, write):
    write("app/pyproject.toml", UV_TORCH)
    assert "app/pyproject.toml as a source" in read("-e ./app").findings[0].fix


@pytest.mark.parametrize(
    "table",
    [
        "[tool.setuptools.dynamic]\ndependencies = {file = 'base.txt'}\noptional-dependencies.x = {file = ['x.txt']}",
        "[tool.hatch.metadata.hooks.requirements_txt]\nfiles = ['base.txt']\noptional-dependencies.x = ['x.txt']",
    ],
)
def test_dynamic_dependencies_from_files_need_no_build(read, write, table):
    write("app/base.txt", f"# all\nbase\n--extra-index-url {PYTORCH}/cpu")
    write("app/x.txt", "more")
    text = f"[project]\ndynamic = ['dependencies', 'optional-dependencies']\n{table}"
    inputs = read(text, "app/pyproject.toml", extras=["x"])
    assert [str(demand.place) for demand in inputs.requirements] == ["app/base.txt:2", "app/x.txt:1"]
    assert str(inputs.backend_hints[0].backend) == "cpu"


def test_setup_cfg(read):
    text = """
        [metadata]
        name = app
        [options]
        python_requires = >=3.9
        install_requires =
            # the core
            base >= 1  # why
            other; os_name == "nt"
        [options.extras_require]
        one-line = a; b>=2
        """
    inputs = read(text, "setup.cfg", extras=["one-line"])
    assert placed(inputs.requirements) == [("base>=1", 7), ("other", 8), ("a", 10), ("b>=2", 10)]
    assert inputs.requires_python == ">=3.9"


def test_a_literal_setup_py_is_read_without_running_it(read):
    text = """
        import setuptools
        REQUIRED = ["base",
                    "torch>=2"]
        raise SystemExit("never run")
        setuptools.setup(name="app", version=compute(), install_requires=REQUIRED,
                         extras_require={"gpu": ["more"], ":os_name == 'nt'": ["windows"]})
        """
    inputs = read(text, "setup.py", extras=["gpu"])
    assert placed(inputs.requirements) == [("base", 2), ("torch>=2", 3), ("windows", 6), ("more", 6)]
    assert names(inputs.requirements) == ["base", "more", "torch"]
    assert read_inputs(["."], extras=["gpu"]).requirements == inputs.requirements


@pytest.mark.parametrize(
    "script",
    [
        "setup(install_requires=open('requirements.txt').readlines())",
        "R = ['a']\nR.append('b')\nsetup(install_requires=R)",
        "R = ['a']\nif gpu:\n    R += ['b']\nsetup(install_requires=R)",
        "setup(**arguments)",
        "setup(install_requires=['a'], extras_require=computed)",
        "if gpu:\n    setup(install_requires=['a'])\nelse:\n    setup()",
        "setup(setup_requires=['pbr'], pbr=True)",
        "print 'Python 2'",
    ],
)
def test_a_computed_setup_py_is_left_to_a_build(read, script):
    inputs = read(script, "app/setup.py", extras=["gpu"]) if "computed" in script else read(script, "app/setup.py")
    (demand,) = inputs.requirements
    assert demand.direct == Direct("directory", "./app")
    assert is_unread_project(demand, inputs)


def test_poetry(read):
    text = f"""
        [tool.poetry.dependencies]
        python = "^3.10"
        torch = {{version = "~2.4.1", source = "cuda"}}
        zero = "^0.2.3"
        exact = "1.2"
        any = {{version = "*", extras = ["x"], python = ">=3.11 <3.13", platform = "linux"}}
        split = [{{version = "<2", python = "<3.12"}}, {{version = ">=2", python = ">=3.12"}}]
        tool = {{git = "{HOST}/tool.git", branch = "next", optional = true}}
        [tool.poetry.extras]
        tools = ["Tool"]
        [tool.poetry.group.dev.dependencies]
        tester = ">=7,<9"
        [[tool.poetry.source]]
        name = "cuda"
        url = "{PYTORCH}/cu124"
        priority = "explicit"
        """
    inputs = read(text, TOML, extras=["tools"], groups=["dev"])
    assert placed(demand for demand in inputs.requirements if applies(demand.marker, LINUX)) == [
        ("torch>=2.4.1,<2.5", 3),
        ("zero>=0.2.3,<0.3", 4),
        ("exact==1.2", 5),
        ("any[x]", 6),
        ("split>=2", 7),
        ("tester>=7,<9", 12),
        (f"tool @ {HOST}/tool.git", 8),
    ]
    assert "any" not in names(inputs.requirements, MAC)
    assert (inputs.requires_python, str(inputs.backend_hints[0].backend)) == (">=3.10,<4", "cu124")


def test_a_script(read):
    text = f"""
        #!/usr/bin/env python
        # /// script
        # requires-python = ">=3.11"
        # dependencies = [
        #   "torch",
        # ]
        #
        # [[tool.uv.index]]
        # url = "{PYTORCH}/cpu"
        # ///
        # An ordinary comment.
        import torch
        """
    inputs = read(text, "train.py")
    assert (placed(inputs.requirements), inputs.requires_python) == ([("torch", 5)], ">=3.11")
    assert (inputs.projects, inputs.backend_hints[0].place.line) == (("./train.py",), 9)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("import torch", "no `# /// script` block"),
        (
            "x = 1\n# /// script\n# dependencies = []\nimport torch",
            "train.py:2: the `# /// script` block is not closed",
        ),
        ("x = 1\n# /// script\n# dependencies = oops\n# ///", "train.py:3: not valid TOML"),
        ("# /// script\n<<<<<<< HEAD\n# ///", "train.py:2: an unresolved merge"),
        ("# /// script\n# ///\n\n# /// script\n# ///", "train.py:4: the script has a second"),
    ],
)
def test_a_script_without_a_sound_block(refusal, text, words):
    assert words in refusal(text, "train.py")


def test_what_was_exported_is_not_read_back(read):
    text = "[tool.uv]\nconstraint-dependencies = [\n'torch==2.5.1',  # accelres export\n'numpy<2',\n]"
    assert placed(read(text, TOML).constraints) == [("numpy<2", 4)]


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("requires_python = '>=3.12'", "`project.requires_python` is not a standard key"),
        ("[tool.uv.sources]\ntorch = {path = 'torch'}", "the project does not list torch"),
        ("[tool.uv.sources]\nlib = {path = 'lib', markers = 'x'}", "`tool.uv.sources.lib.markers`"),
        (f"[[tool.uv.index]]\nurl = '{HOST}'\nexplict = true", "`tool.uv.index.explict`"),
        (f"[tool.poetry.dependencies]\nlib = {{git = '{HOST}/lib.git'}}", "gives lib is not applied"),
    ],
)
def test_what_a_project_says_in_vain_is_reported(read, rest, words):
    text = f"[project]\ndependencies = ['lib']\n{rest}"
    (finding,) = read(text, TOML).findings
    assert words in finding.cause
    assert finding.place.line == text.count("\n") + 1


def test_a_source_for_an_extra_or_a_group_that_was_not_chosen_is_no_mistake(read):
    assert not read(APP + "[tool.uv.sources]\n    trainer.path = 'a'\n    tester.path = 'b'", TOML).findings


def test_a_group_can_hold_pdms_editable_lines(read):
    text = "[dependency-groups]\ndev = ['-e file:///${PROJECT_ROOT}/libs/core#egg=core']"
    (demand,) = read(text, TOML, groups=["dev"]).requirements
    assert (demand.name, demand.direct) == ("core", Direct("directory", "./libs/core", editable=True))


def test_setup_cfg_keys_repeat_each_other(read):
    text = f"""
        [options]
        python_requires:>=3.9
        install_requires = lib @ {HOST}/lib-1%2Bx-py3-none-any.whl
        [options.extras_require]
        gpu = kernels
        all =
            %(gpu)s
            rest
        """
    inputs = read(text, "setup.cfg", extras=["all"])
    assert (names(inputs.requirements), inputs.requires_python) == (["kernels", "lib", "rest"], ">=3.9")


def test_an_executable_script_needs_no_suffix(read):
    text = "#!/usr/bin/env python\n# /// script\n# dependencies = ['lib']\n# ///\nimport lib"
    assert names(read(text, "train").requirements) == ["lib"]
    assert names(read("lib", "requirements").requirements) == ["lib"]
