"""`doctor --fix` on real environments of tiny wheels."""

import json
import os
import shutil
import sys
from datetime import datetime, timezone

import pytest
from kit.environments import Venv, index_folders
from kit.in_process import run_in_process
from kit.index import Wheel, serve
from kit.project import closed_port
from kit.torch_index import torch_wheel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the tiny torch builds stand for those of Linux")

FIX = "doctor --fix --gpu none"
STORES = [Wheel("store", str(n), files={"store/__init__.py": "def fetch(): ...\n" * (n < 3)}) for n in (1, 2, 3)]
SHOP = Wheel("shop", "1", ["store", "till"], files={"shop/__init__.py": "from store import fetch\n"})
TILLS = [Wheel("till", "1"), Wheel("till", "2")]
PLAIN = Wheel("opencv-python", "4.11.0.86", files={"cv2/__init__.py": "plain = 1\n"})
CONTRIB = Wheel("opencv-contrib-python", "4.11.0.86", files={"cv2/__init__.py": "contrib = 1\n"})
RUNTIMES = [
    Wheel(name, "1.20.0", files={"onnxruntime/__init__.py": f"# {name}\n"})
    for name in ("onnxruntime-gpu", "onnxruntime")
]


@pytest.fixture
def venv(project, pip_folder, monkeypatch, capfd):
    with serve(index_folders()) as server:
        server.add("simple", *STORES, SHOP, *TILLS, PLAIN, CONTRIB, *RUNTIMES)
        made = Venv.create(project, server, pip_folder("bundled"))
        run_in_process(project, monkeypatch, capfd)
        yield made


def test_a_missing_requirement_and_a_missing_name_are_mended_together(venv):
    venv.put(SHOP, STORES[2])
    before = venv.installed
    venv.run("doctor --quick --gpu none").expect(1, "shop 1 requires till")
    venv.run(f"{FIX} --dry-run").expect(1, "store 3 -> 2", "+ till 2")
    assert venv.installed == before
    venv.run(FIX).expect(0, "No known fault")
    assert venv.installed == {"shop": "1", "store": "2", "till": "2"}


def test_a_sound_environment_stays_and_asks_no_index(venv):
    venv.put(SHOP, STORES[0], TILLS[0])
    venv.project.use_index(f"{closed_port()}/simple")
    before = venv.snapshot()
    assert json.loads(venv.run(f"{FIX} --format json").expect(0).out)["repair"] is None
    assert venv.snapshot() == before


def test_an_old_release_stays_if_fewer_packages_change_that_way(venv):
    arms = [Wheel("arm", "1", ["body"]), Wheel("arm", "2", ["body>=2"])]
    bodies = [Wheel("body", "1"), Wheel("body", "2", ["till"])]
    venv.server.add("simple", *arms, *bodies)
    venv.put(arms[1], bodies[0])
    venv.run(FIX).expect(0)
    assert venv.installed == {"arm": "1", "body": "1"}


@pytest.mark.parametrize(
    ("installed_in", "expected"),
    [(2026, {"plugin": "1", "frame": "1"}), (2021, {"plugin": "2", "frame": "2"})],
    ids=["pinned", "newest-then"],
)
def test_a_release_that_was_old_when_installed_counts_as_a_pin(venv, installed_in, expected):
    frames = [Wheel("frame", "1", uploaded="2020-01-01"), Wheel("frame", "2", uploaded="2024-01-01")]
    plugins = [Wheel("plugin", str(n), ["frame"], uploaded=f"202{n}-06-01") for n in (1, 2)]
    venv.server.add("simple", *frames, *plugins)
    venv.put(frames[0], plugins[1])
    then = datetime(installed_in, 1, 1, tzinfo=timezone.utc).timestamp()
    os.utime(venv.site / "frame-1.dist-info", (then, then))
    rule = 'id = "new"\nwhen = { plugin = ">=2" }\npackage = "frame"\nneeds = ">=2"\nreason = "it uses a new name"'
    venv.project.write("rules.toml", f"format = 1\n[[bound]]\n{rule}\n")
    venv.run(f"{FIX} --rules rules.toml").expect(0)
    assert venv.installed == expected


def test_an_old_release_rises_to_meet_a_stated_requirement(venv):
    frames = [Wheel("frame", str(n), uploaded=f"202{n}-01-01") for n in (1, 2)]
    plugins = [Wheel("plugin", str(n), [f"frame>={n}"], uploaded=f"202{n}-06-01") for n in (1, 2)]
    venv.server.add("simple", *frames, *plugins)
    venv.put(frames[0], plugins[1])
    venv.run(FIX).expect(0)
    assert venv.installed == {"plugin": "2", "frame": "2"}


def test_the_importer_goes_back_only_to_before_its_use_of_the_missing_name(venv):
    bodies = {1: "", 2: "fetch = 1", 3: "def buy():\n    store.fetch()"}
    carts = [
        Wheel("cart", str(n), ["store>=3"], files={"cart/__init__.py": f"import store\n{bodies[n]}\n"}) for n in bodies
    ]
    venv.server.add("simple", *carts)
    venv.put(carts[2], STORES[2])
    frame = f'  File "{venv.site}/cart/__init__.py", line 3, in buy\n    store.fetch()\n'
    error = "AttributeError: module 'store' has no attribute 'fetch'"
    venv.project.write("crash.log", f"Traceback (most recent call last):\n{frame}{error}\n")
    venv.run(f"{FIX} crash.log").expect(0)
    assert venv.installed == {"cart": "2", "store": "3"}


def test_a_sound_environment_gets_no_advice_to_sync(venv):
    venv.lock("till")
    venv.put(TILLS[1])
    assert "has-lock" not in venv.run(FIX).expect(0).out


def test_an_undeclared_package_is_added_beside_torch_though_nothing_else_changes(venv):
    venv.put(torch_wheel("2.2.1", "cpu"), STORES[0])
    rule = 'id = "till"\nwhen = { store = "" }\npackage = "till"\nreason = "it imports till"'
    venv.project.write("rules.toml", f"format = 1\n[[addition]]\n{rule}\n")
    venv.run(f"{FIX} --rules rules.toml").expect(0)
    assert venv.installed == {"torch": "2.2.1+cpu", "store": "1", "till": "2"}


def test_a_torch_from_pypi_gets_its_companion_from_there_too(venv):
    companions = [Wheel("torchvision", "0.18.0", ["torch==2.3.0"]), Wheel("torchvision", "0.16.2", ["torch==2.1.2"])]
    venv.server.add("simple", *companions, Wheel("packaging", "24.0"))
    venv.server.add("whl/cu121", Wheel("torchvision", "0.16.2+cu121", ["torch==2.1.2"]))
    venv.put(torch_wheel("2.1.2", "cu121", labelled=False), companions[0])
    venv.run(FIX).expect(0)
    assert (venv.installed["torch"], venv.installed["torchvision"]) == ("2.1.2", "0.16.2")
    assert not [path for path in venv.server.requests if path.startswith("/whl")]


@pytest.mark.parametrize("has_older_helper", [True, False])
def test_what_only_a_replaced_release_needed_goes_if_it_cannot_stay(venv, has_older_helper):
    carts = [Wheel("cart", "1"), Wheel("cart", "2", ["store>=3", "tool"])]
    tools = [Wheel("tool", "2", ["store>=3"]), *[Wheel("tool", "1", ["store"])] * has_older_helper]
    venv.server.add("simple", *carts, *tools)
    venv.put(SHOP, STORES[2], TILLS[0], carts[1], tools[0])
    venv.run(FIX).expect(0)
    assert venv.installed == {"shop": "1", "store": "2", "till": "1", "cart": "1"} | (
        {"tool": "1"} if has_older_helper else {}
    )


def test_a_leftover_does_not_move_what_the_user_wants(venv):
    shops = [SHOP, Wheel("shop", "2", ["store", "till"])]
    carts, tool = [Wheel("cart", "1"), Wheel("cart", "2", ["store>=3", "tool"])], Wheel("tool", "2", ["store>=3"])
    venv.server.add("simple", shops[1], *carts, tool)
    venv.put(shops[0], STORES[2], TILLS[0], carts[1], tool)
    rule = 'id = "cart"\npackage = "cart"\nneeds = "<2"\nreason = "it is broken"'
    rule += '\n[[bound]]\nid = "shop"\nwhen = { shop = "==1" }\npackage = "store"\nneeds = "<3"\nreason = "fetch went"'
    venv.project.write("rules.toml", f"format = 1\n[[bound]]\n{rule}\n")
    venv.run(f"{FIX} --rules rules.toml").expect(0, "- tool 2")
    assert venv.installed == {"shop": "1", "store": "2", "till": "1", "cart": "1"}


def test_lost_files_come_back_at_the_same_version(venv):
    venv.put(STORES[0])
    shutil.rmtree(venv.site / "store")
    venv.run(FIX).expect(0, "files-gone")
    assert (venv.site / "store/__init__.py").exists()
    assert venv.installed == {"store": "1"}


def test_a_release_that_no_index_has_is_never_replaced(venv):
    venv.put(SHOP, TILLS[0], Wheel("store", "9", files={"store/__init__.py": ""}))
    before = venv.installed
    venv.run(FIX).expect(1, "no-repair", "leaves store alone")
    assert venv.installed == before


def test_a_traceback_adds_what_reading_cannot_see(venv):
    venv.put(STORES[2])
    frame = 'Traceback (most recent call last):\n  File "run.py", line 1, in <module>\n    from store import fetch\n'
    venv.project.write("crash.log", f"{frame}ImportError: cannot import name 'fetch' from 'store'\n")
    venv.run(f"{FIX} crash.log").expect(0)
    assert venv.installed == {"store": "2"}


@pytest.mark.parametrize(("kept", "other"), [(CONTRIB, PLAIN), RUNTIMES], ids=["fuller", "gpu"])
def test_of_two_twins_the_better_one_stays_whole(venv, kept, other):
    venv.put(kept)
    venv.put(other)
    venv.run(FIX).expect(0)
    assert venv.installed == {kept.name: kept.version}
    assert all((venv.site / path).read_text() == text for path, text in kept.files.items())


def test_a_torch_that_does_not_fit_keeps_its_release(venv):
    venv.put(torch_wheel("2.2.1", "cpu"))
    command = "doctor --fix --gpu a100 --driver 470.182.03"
    venv.run(command).expect(1, "--allow-torch-change")
    assert venv.installed["torch"] == "2.2.1+cpu"
    venv.run(f"{command} --allow-torch-change").expect(0)
    assert venv.installed["torch"] == "2.2.1+cu118"


def test_a_companion_follows_the_torch_that_stays(venv):
    venv.put(torch_wheel("2.2.1", "cpu"), Wheel("torchvision", "0.18.0+cpu", ["torch==2.3.0"]))
    venv.server.add("whl/cpu", Wheel("torchvision", "0.17.1+cpu", ["torch==2.2.1"]))
    venv.run(FIX).expect(0)
    assert (venv.installed["torch"], venv.installed["torchvision"]) == ("2.2.1+cpu", "0.17.1+cpu")


def test_a_vendors_torch_stays_even_with_consent(venv):
    venv.put(Wheel("torch", "2.3.0a0+40ec155e58.nv24.3"), Wheel("picky", "1", ["torch==2.2.1"]))
    before = venv.installed
    venv.run(f"{FIX} --allow-torch-change").expect(1, "no-repair")
    assert venv.installed == before


def test_a_project_with_a_lock_is_sent_to_sync(venv):
    venv.lock("till")
    venv.run(FIX).expect(1, "`accelres sync` is the better cure")
