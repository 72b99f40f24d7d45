"""The time of each stage of `suture.export` on SmolLM2, and the share of verification: export.py [WAY...]

Each export has a process of its own, as a user's has. Exits with 1 if verification takes over a quarter of one. The
export with `verify=False` shows that no other stage does work for verification.
"""

import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

import suture
from timing import print_table

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAX_SHARE = 0.25


def with_cache(model: Any) -> dict[str, Any]:
    """The recipe of the cookbook."""
    layers = [f"{layer}.{part}" for layer in range(model.config.num_hidden_layers) for part in ("key", "value")]
    example = {
        "input_ids": torch.tensor([[4, 5]]),
        "attention_mask": torch.ones(1, 5, dtype=torch.long),
        "position_ids": torch.tensor([[3, 4]]),
    }
    cache = model(torch.tensor([[1, 2, 3]]), use_cache=True).past_key_values
    return {
        "kwargs": {**example, "past_key_values": cache, "use_cache": True},
        "input_names": [*example, *(f"past.{each}" for each in layers)],
        "output_names": ["logits", *(f"present.{each}" for each in layers)],
        "dynamic_axes": {
            "input_ids": {0: "batch", 1: "new"},
            "attention_mask": {0: "batch", 1: "past + new"},
            "position_ids": {0: "batch", 1: "new"},
            **{f"past.{each}": {0: "batch", 2: "past"} for each in layers},
        },
        "target": "onnxruntime",
    }


def plain(_: Any, questions: int = 1) -> dict[str, Any]:
    """Each question is seven tokens."""
    text = " ".join(["What is the capital of France?"] * questions)
    example = transformers.AutoTokenizer.from_pretrained(CHAT)(text, return_tensors="pt")
    return {"kwargs": dict(example), "dynamic_axes": {name: {0: "batch", 1: "length"} for name in example}}


# The checkpoint's own dtype is bfloat16, which is what transformers loads unless it is told otherwise.
WAYS: dict[str, tuple[Callable[[Any], dict[str, Any]], torch.dtype]] = {
    "cache": (with_cache, torch.float32),
    "plain": (plain, torch.float32),
    "long": (partial(plain, questions=9), torch.float32),
    "bfloat16": (plain, torch.bfloat16),
}


def measured(way: str, verify: bool) -> dict[str, float]:
    """The seconds of each stage, and of the whole call."""
    arguments_for, dtype = WAYS[way]
    model = transformers.AutoModelForCausalLM.from_pretrained(CHAT, dtype=dtype).eval()
    arguments, export = arguments_for(model), suture.export
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        exported = export(model, (), Path(folder, "chat.onnx"), verify=verify, **arguments)
        total = time.perf_counter() - started
    seconds: dict[str, float] = {}
    for name, each in exported.stages:
        seconds[name] = seconds.get(name, 0) + each
    return {**seconds, "between stages": total - sum(seconds.values()), "total": total}


def main(ways: list[str]) -> int:
    too_slow = False
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for way in ways:
            verified, unverified = (pool.apply(measured, (way, verify)) for verify in (True, False))
            rows = [
                ([name, f"{each:.1f} s", f"{unverified.get(name, 0):.1f} s"], True) for name, each in verified.items()
            ]
            print_table([way, "`verify=True`", "`verify=False`"], rows)
            share = verified["verifying"] / verified["total"]
            print(f"\nVerification takes {share:.0%} of the export.")
            too_slow |= share > MAX_SHARE
    return int(too_slow)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(WAYS)))
