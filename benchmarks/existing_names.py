"""Count the false alarms that the reading of wheels raises on code that uses only names which really exist.

    python benchmarks/existing_names.py WORK [DATE ...]

For each date, this locks well-known libraries as of that day, installs them, and writes a use of every public name in
the modules that importing them loads. Every break that a lock would find in that code is false. Locks and code are kept
in WORK, so a second call only reads again.
"""

import argparse
import os
from collections import defaultdict
from pathlib import Path

from running import ACCELRES, OLD_HARDWARE
from working_locks import Stack, probe, run

from accelres.index.opening import open_index
from accelres.lock.reading import matters
from accelres.model.progress import SILENT
from accelres.project.project import Project
from accelres.verify.files.program import Program
from accelres.verify.report import PROGRAM, Break
from accelres.verify.verification import Verification

PYTHONS = {"2020-10-01": "3.8", "2022-06-01": "3.9", "2024-06-01": "3.11", "2026-12-01": "3.12"}
PLAIN = """torch torchvision torchaudio numpy pandas h5py tqdm librosa soundfile einops timm networkx imageio omegaconf
wandb datasets seaborn transformers tokenizers kornia albumentations sympy numba pytorch_lightning tensorboardX requests
sentencepiece pyarrow click rich psutil joblib lmdb yacs trimesh plotly onnx"""
LIBRARIES = {name: name for name in PLAIN.split()} | {
    "scipy": "scipy.signal scipy.stats scipy.ndimage scipy.io scipy.spatial",
    "pillow": "PIL.Image PIL.ImageDraw",
    "opencv-python": "cv2",
    "scikit-learn": "sklearn.metrics sklearn.cluster",
    "scikit-image": "skimage.io skimage.transform",
    "matplotlib": "matplotlib.pyplot",
    "pyyaml": "yaml",
    "hydra-core": "hydra",
}
# Each library is imported in a process of its own, since one may patch names into another.
WRITE_USES = """
import importlib, keyword, os, pathlib, sys
def is_public(name):
    return name.isidentifier() and not name.startswith("_") and not keyword.iskeyword(name)
def find(dotted):
    try:
        return eval(dotted, sys.modules.copy())
    except Exception:
        return None
failed = []
for modules in LIBRARIES:
    if os.fork():
        failed += modules if os.wait()[1] else []
        continue
    for name in modules:
        importlib.import_module(name)
    for name, module in sorted(sys.modules.items()):
        parts = name.split(".")
        is_own = parts[0] == modules[0].split(".")[0] and len(parts) < 4
        if is_own and all(map(is_public, parts)) and find(name) is module:
            names = [each for each in dir(module) if is_public(each) and find(f"{name}.{each}") is not None]
            uses = "".join(f"def use_{each}():\\n    {name}.{each}\\n" for each in names)
            file = pathlib.Path(FOLDER, f"use_{'_'.join(parts)}.py")
            file.write_text(f"import {', '.join([*modules, name])}\\n{uses}")
    os._exit(0)
assert not failed, f"cannot import {failed}"
"""


def write_code(day: str, folder: Path) -> None:
    lock, code = folder / "requirements.lock", folder / "code"
    code.mkdir(parents=True, exist_ok=True)
    if not lock.exists():
        lock.with_suffix(".in").write_text("\n".join(LIBRARIES))
        options = ["--as-of", day, "--python-version", PYTHONS[day], *OLD_HARDWARE]
        is_locked, text = run([ACCELRES, "lock", *options], folder)
        if not is_locked:
            raise SystemExit(text)
    script = f"LIBRARIES, FOLDER = {[each.split() for each in LIBRARIES.values()]}, {str(code)!r}{WRITE_USES}"
    if error := probe(Stack(day, [*LIBRARIES], script, python=PYTHONS[day]), lock, folder.parent):
        raise SystemExit(f"{day}: {error}")


def breaks_in(files: list[Path]) -> list[Break]:
    file = Project.load({}).chosen_locks[0]
    with open_index(file.settings, file.lock.target, SILENT) as index:
        report = Verification(file.lock, file.knowledge, Program(map(str, files)), index, SILENT, ()).report()
    return [each for each in report.breaks if matters(each) and each.importer == PROGRAM]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder outside the checkout")
    parser.add_argument("dates", nargs="*", metavar="DATE", help=f"only these of {', '.join(PYTHONS)}")
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    for day in arguments.dates or PYTHONS:
        write_code(day, work / day)
        os.chdir(work / day)
        files = sorted(Path("code").iterdir())
        false: dict[str, list[str]] = defaultdict(list)
        for fault in breaks_in(files):
            module, _, name = fault.missing.rpartition(".")
            false[module].append(name)
        uses = sum(file.read_text().count("\ndef ") for file in files)
        print(f"{day}: false alarms on {sum(map(len, false.values()))} of {uses:,} names", flush=True)
        for module, names in false.items():
            print(f"  {module}: {len(names)}, such as {', '.join(names[:5])}", flush=True)


if __name__ == "__main__":
    main()
