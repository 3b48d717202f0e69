"""What runs at import time. Every case is also given to the real Python, which must agree."""

import subprocess
import sys
from textwrap import dedent

import pytest
from kit.sites import errors, package

BASE = {"base/__init__.py": "present = 1\n__version__ = '2.0'", "base/part.py": "inner = 1"}
PYTHON = f"{sys.version_info[0]}.{sys.version_info[1]}"

BREAKS = {
    "from-import": "from base import gone",
    "submodule": "import base.gone",
    "attribute": "x = base.gone",
    "nested-attribute": "import base.part\nbase.part.gone",
    "alias": "b = base\nb.gone",
    "base-class": "class A(base.gone): pass",
    "class-body": "class A:\n    x = base.gone",
    "decorator": "@base.gone\ndef f():\n    pass",
    "default": "def f(x=base.gone):\n    pass",
    "method-default": "class A:\n    def f(\n        self,\n        x=base.gone,\n    ):\n        pass",
    "called": "def f():\n    from base import gone\nf()",
    "called-twice-removed": "def g(m):\n    return m.gone\ndef f():\n    return g(base)\nf()",
    "in-a-table": "T = {'a': [base.gone]}",
    "in-a-loop": "for name in ('present', 'gone'):\n    getattr(base, name)",
    "import-module": "import importlib\nimportlib.import_module('base.gone')",
    "wrong-handler": "try:\n    base.gone\nexcept ImportError:\n    pass",
    "raised-again": "try:\n    from base import gone\nexcept ImportError as e:\n    raise RuntimeError('no') from e",
    "in-the-fallback": "try:\n    import absent\nexcept ImportError:\n    from base import gone",
    "in-else": "try:\n    import base.part\nexcept ImportError:\n    pass\nelse:\n    base.gone",
    "flag": "try:\n    import base\n    OK = True\nexcept ImportError:\n    OK = False\nif OK:\n    base.gone",
    "version-holds": "if base.__version__.split('.')[0] == '2':\n    base.gone",
    "python-holds": "import sys\nif sys.version_info >= (3, 8):\n    base.gone",
    "available": "import importlib.util\ndef has():\n    return importlib.util.find_spec('base') is not None\n"
    "if has():\n    base.gone",
    "switch-unset": "import os\nif os.getenv('APP_LITE', '0') != '1':\n    base.gone",
    "after-unknown-code": "import time\nif time.time() < 5:\n    x = 1\nbase.gone",
}
SOUND = {
    "present": "from base import present, part\nfrom base.part import inner",
    "caught": "try:\n    from base import gone\nexcept ImportError:\n    gone = None",
    "caught-broadly": "try:\n    base.gone\nexcept Exception:\n    pass",
    "caught-outside": "def f():\n    base.gone\ntry:\n    f()\nexcept (KeyError, AttributeError):\n    pass",
    "suppressed": "import contextlib\nwith contextlib.suppress(ImportError):\n    from base import gone",
    "typing": "import typing as t\nif t.TYPE_CHECKING:\n    from base import gone",
    "postponed": "def f(x: 'base.gone'):\n    y: base.gone = 1\nf(1)",
    "not-called": "def f():\n    from base import gone\ng = lambda: base.gone",
    "generator": "def f():\n    yield base.gone\nf()\n(base.gone for _ in [1])",
    "hasattr": "if hasattr(base, 'gone'):\n    base.gone\nx = getattr(base, 'gone', None)",
    "short-circuit": "x = False and base.gone\ny = 1 if True else base.gone",
    "undecided": "import time\nif time.time() < 5:\n    base.gone",
    "undecided-return": "import time\ndef f():\n    if time.time() > 5:\n        return\n    base.gone\nf()",
    "undecided-break": "import time\nfor _ in [1]:\n    if time.time() > 5:\n        break\n    base.gone",
    "raised-first": "import json\ntry:\n    json.loads('{')\n    base.gone\nexcept ValueError:\n    pass",
    "flag-after-doubt": "OK = False\ntry:\n    import msvcrt, fcntl\n    OK = True\nexcept ImportError:\n    pass\n"
    "if OK:\n    base.gone",
    "version-fails": "if tuple(map(int, base.__version__.split('.'))) < (2, 0):\n    base.gone",
    "unavailable": "import importlib.util\nif importlib.util.find_spec('absent'):\n    import absent",
    "main": "if __name__ == '__main__':\n    base.gone",
    "patched": "base.gone = 1\nfrom base import gone",
    "patched-unseen": "class P:\n    def __init__(self):\n        base.gone = 1\nP()\nbase.gone",
    "aliased": "import sys\nsys.modules['base.gone'] = base\nimport base.gone",
    "global-flag": "OLD = True\nclass P:\n    def __init__(self):\n        global OLD\n        OLD = False\nP()\n"
    "if OLD:\n    base.gone",
    "registry": "R = {}\nclass P:\n    def __init__(self):\n        R['x'] = 1\nP()\nif 'x' not in R:\n    base.gone",
    "changed-by-callee": "import random\nL = ['gone']\nlist.clear(L)\nfor n in L:\n    getattr(base, n)",
    "switch-set": "import os\nos.environ['APP_LITE'] = '1'\nif os.getenv('APP_LITE') != '1':\n    base.gone",
    "shadowed": "def f(base):\n    return base.real\nf(1)",
}
HOOK = "def __getattr__(name):\n    if {}:\n        return 1\n    raise AttributeError(name)"
PROVIDERS = {
    "star": ("from .impl import *", "thing = 1", True),
    "star-without-it": ("from .impl import *", "other = 1", False),
    "star-not-listed": ("from .impl import *", "__all__ = ['other']\nother = thing = 1", False),
    "star-list-grows": ("from .impl import *", "__all__ = ['other']\n__all__ += ['thing']\nother = thing = 1", True),
    "star-from-stdlib": ("from string import *\nthing = digits", "", True),
    "globals": ("for n in 'th', 'x':\n    globals()[n + 'ing'] = 1", "", True),
    "globals-unseen": ("class A:\n    def __init__(s):\n        globals()['thi' 'ng'] = 1\nA()", "", True),
    "exec": ("exec('thi' + 'ng = 1')", "", True),
    "filled-by-name": ("from .impl import F\nF(__name__)", "import sys\nclass F:\n    def __init__(s, n):\n"
                       "        vars(sys.modules[n])['thi' + 'ng'] = 1", True),
    "replaced": ("import sys, types\nsys.modules[__name__] = types.SimpleNamespace(**{'thi' + 'ng': 1})", "", True),
    "hook-has-it": (HOOK.format("name.startswith('th')"), "", True),
    "hook-lacks-it": (HOOK.format("name in ('a', 'b')"), "", False),
    "only-for-typing": ("import typing\nif typing.TYPE_CHECKING:\n    from .impl import thing", "thing = 1", False),
    "in-a-docstring": ('"""\ndef thing():\n    pass\n"""', "", False),
    "after-odd-strings": ("def f():\n    x = '\"\"\"'\n    return '''\nnot code'''\nthing = 1", "", True),
}  # fmt: skip


def really_imports(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(dedent(text))
    return subprocess.run([sys.executable, "-S", "-c", "import app"], cwd=folder, capture_output=True).returncode == 0


@pytest.mark.parametrize("case", BREAKS)
def test_a_use_that_runs_is_a_break(case, tmp_path):
    app = {"app/__init__.py": f"import base\n{BREAKS[case]}"}
    assert not really_imports(tmp_path, app | BASE)
    [missing] = errors(package("app", app), package("base", BASE), python=PYTHON)
    assert missing.endswith(".gone")


@pytest.mark.parametrize("case", SOUND)
def test_what_really_imports_raises_no_alarm(case, tmp_path):
    app = {"app/__init__.py": f"import base\n{SOUND[case]}"}
    assert really_imports(tmp_path, app | BASE)
    assert errors(package("app", app), package("base", BASE), python=PYTHON) == []


@pytest.mark.parametrize("case", PROVIDERS)
def test_ways_of_providing_a_name(case, tmp_path):
    init, impl, provided = PROVIDERS[case]
    app, base = {"app/__init__.py": "from base import thing"}, {"base/__init__.py": init, "base/impl.py": impl}
    assert really_imports(tmp_path, app | base) == provided
    assert errors(package("app", app), package("base", base)) == ([] if provided else ["base.thing"])
