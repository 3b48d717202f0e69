"""Run by `try_stacks.py` inside the environment under test: give each library its main job, on the CPU and offline."""

import importlib
import json
import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from typing import Any

TOKENS = [[1, 2, 3]]


def tiny_llama(folder: str) -> Any:
    import transformers

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=32, num_hidden_layers=1, **sizes)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return transformers.AutoModelForCausalLM.from_pretrained(folder)


def numpy(torch: Any, folder: str) -> None:
    torch.from_numpy(importlib.import_module("numpy").ones(2)).numpy()


def torchvision(torch: Any, folder: str) -> None:
    importlib.import_module("torchvision").ops.nms(torch.tensor([[0.0, 0, 1, 1]]), torch.ones(1), 0.5)


def torchaudio(torch: Any, folder: str) -> None:
    importlib.import_module("torchaudio").functional.lfilter(torch.ones(1, 8), torch.ones(2), torch.ones(2))


def transformers(torch: Any, folder: str) -> None:
    tiny_llama(folder).generate(torch.tensor(TOKENS), max_new_tokens=2)


def peft(torch: Any, folder: str) -> None:
    from peft import LoraConfig, get_peft_model

    get_peft_model(tiny_llama(folder), LoraConfig(r=2, target_modules=["q_proj"]))(torch.tensor(TOKENS))


def trainer(torch: Any, folder: str) -> None:
    from datasets import Dataset
    from transformers import Trainer, TrainingArguments

    rows = Dataset.from_dict({"input_ids": TOKENS * 4, "labels": TOKENS * 4})
    options = TrainingArguments(folder, max_steps=1, report_to=[], use_cpu=True)
    Trainer(model=tiny_llama(folder), args=options, train_dataset=rows).train()


def trl(torch: Any, folder: str) -> None:
    from trl import DPOTrainer, SFTTrainer  # noqa: F401


def diffusers(torch: Any, folder: str) -> None:
    from diffusers import AutoencoderKL, StableDiffusionPipeline, UNet2DModel  # noqa: F401

    blocks = {"down_block_types": ("DownBlock2D", "AttnDownBlock2D"), "up_block_types": ("AttnUpBlock2D", "UpBlock2D")}
    UNet2DModel(8, block_out_channels=(32, 32), **blocks)(torch.ones(1, 3, 8, 8), 1)


def lightning(torch: Any, folder: str) -> None:
    importlib.import_module("lightning").Trainer(logger=False)


def timm(torch: Any, folder: str) -> None:
    importlib.import_module("timm").create_model("vit_tiny_patch16_224")(torch.ones(1, 3, 224, 224))


JOBS = {
    job.__name__: job
    for job in (numpy, torchvision, torchaudio, transformers, peft, trainer, trl, diffusers, lightning, timm)
}
for module in ("sentence_transformers", "bitsandbytes", "torchmetrics", "kornia"):
    JOBS[module] = lambda torch, folder, module=module: importlib.import_module(module)


def root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    files = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages/" in frame.filename]
    frames = [frame for frame in files if "site-packages/torch/" not in frame.filename] or files
    place = f"{frames[-1].filename.rpartition('site-packages/')[2]}:{frames[-1].lineno}: " if frames else ""
    return f"{place}{type(error).__name__}: {' '.join(str(error).split())[:160]}"


def main(report: Path) -> None:
    warnings.simplefilter("ignore")
    failures = {}
    for name, job in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            try:
                job(importlib.import_module("torch"), folder)
            except Exception as error:
                failures[name] = root_cause(error)
    report.write_text(json.dumps(failures))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
