"""How fast exported models run in ONNX Runtime on one thread, beside the fastest peer: results.py [ROW...]

Exits with 1 if a row falls short of its target. The peers are onnxruntime-genai's model builder, whose graphs are
written by hand for each family of models, and ONNX Runtime's transformer optimizer and quantizer. The builder's
files are kept in ~/.cache/suture-peers.
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import torch
import transformers

import judge
import static_int8
import suture
from judge import Array

CHAT, ENCODER = "HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"
KEPT = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "suture-peers")
CONTEXT = 512
# Timings vary by about this much, so a ratio above it counts as the peer's speed.
LEAST_SPEED = 0.97


def opened(path: Path | str) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return ort.InferenceSession(path, options)


def speed_up(ours: Callable[[], object], theirs: Callable[[], object], rounds: int) -> float:
    """The two take turns, and the best processor time of each counts."""
    best = [float("inf")] * 2
    for _ in range(rounds):
        for k, work in enumerate((ours, theirs)):
            started = time.process_time()
            work()
            best[k] = min(best[k], time.process_time() - started)
    return best[1] / best[0]


def megabytes(path: Path) -> float:
    return sum(file.stat().st_size for file in path.parent.glob(path.name + "*")) / 1e6


def prose(name: str, count: int, subjects: Sequence[str] = ("objects", "execmodel")) -> Array:
    """The tokens of ordinary English that every Python has."""
    from pydoc_data.topics import topics

    words = " ".join(word for subject in subjects for word in topics[subject].split())
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return np.array([tokenizer(words, truncation=True, max_length=count)["input_ids"]])


def present(past: str) -> str:
    return past.replace("past_key_values", "present")


@cache
def exported_chat(folder: Path) -> tuple[Path, list[str], Array]:
    """The file, the names of its cache's inputs, and PyTorch's logits on the text."""
    model = transformers.AutoModelForCausalLM.from_pretrained(CHAT, dtype=torch.float32).eval()
    past = [f"past_key_values.{k}.{part}" for k in range(model.config.num_hidden_layers) for part in ("key", "value")]
    ids = torch.from_numpy(prose(CHAT, CONTEXT + 1))
    example = {
        "input_ids": ids[:, 3:5],
        "attention_mask": torch.ones(1, 5, dtype=torch.long),
        "position_ids": torch.tensor([[3, 4]]),
    }
    axes = {name: {0: "batch", 1: "past + new" if "mask" in name else "new"} for name in example}
    suture.export(
        model,
        (),
        folder / "chat.onnx",
        kwargs={**example, "past_key_values": model(ids[:, :3], use_cache=True).past_key_values, "use_cache": True},
        input_names=[*example, *past],
        output_names=["logits", *map(present, past)],
        dynamic_axes=axes | {name: {0: "batch", 2: "past"} for name in past},
        opset_version=23,
        target="onnxruntime",
        verbose=False,
    )
    return folder / "chat.onnx", past, model(ids).logits.numpy()


def built_by_peer(precision: str) -> Path:
    if not (KEPT / precision / "seconds").exists():
        package = importlib.util.find_spec("onnxruntime_genai")
        if package is None or package.origin is None:
            sys.exit("The peer is missing: ./dev exec pip install --no-deps onnxruntime-genai")
        command = [sys.executable, Path(package.origin).parent / "models" / "builder.py", "-m", CHAT, "-p", precision]
        command += ["-o", KEPT / precision, "-c", KEPT / "hub", "-e", "cpu", "--extra_options", "hf_token=false"]
        started = children_seconds()
        subprocess.run(list(map(str, command)), check=True, env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"})
        (KEPT / precision / "seconds").write_text(str(children_seconds() - started))
    return KEPT / precision / "model.onnx"


def divergence(logits: Array, true: Array) -> float:
    """The mean Kullback-Leibler divergence of the next token's distribution from PyTorch's."""
    p, q = (torch.from_numpy(x).log_softmax(-1) for x in (true, logits))
    return float((p.exp() * (p - q)).sum(-1).mean())


def chat_feed(ids: Array, start: int, stop: int, memory: dict[str, Array]) -> dict[str, Array]:
    tokens = {"input_ids": ids[:, start:stop], "position_ids": np.arange(start, stop)[None]}
    return tokens | {"attention_mask": np.ones((1, stop), np.int64)} | memory


def empty_cache(past: Sequence[str]) -> dict[str, Array]:
    return dict.fromkeys(past, np.zeros((1, 3, 0, 64), np.float32))


def compare_chat(title: str, ours: Path, theirs: Path, folder: Path, is_near: Callable[[float, float], bool]) -> bool:
    """`is_near` judges our divergence, given the peer's."""
    _, past, true = exported_chat(folder)
    ids = prose(CHAT, CONTEXT + 1)
    prompts, tokens, errors = [], [], []
    for session in map(opened, (ours, theirs)):
        prompts.append(partial(judge.run, session, chat_feed(ids, 0, CONTEXT, empty_cache(past))))
        named = dict(zip((port.name for port in session.get_outputs()), prompts[-1](), strict=True))
        memory = {name: named[present(name)] for name in past}
        tokens.append(partial(judge.run, session, chat_feed(ids, CONTEXT, CONTEXT + 1, memory)))
        errors.append(divergence(np.concatenate([named["logits"], tokens[-1]()[0]], 1), true))
    prompt, token = speed_up(prompts[0], prompts[1], 3), speed_up(tokens[0], tokens[1], 30)
    print(
        f"{title}: {prompt:.2f} times the peer's speed on a prompt and {token:.2f} on a token; "
        f"{megabytes(ours):.0f} MB to {megabytes(theirs):.0f}; divergence {errors[0]:.2g} to {errors[1]:.2g}"
    )
    return is_near(*errors) and min(prompt, token) >= LEAST_SPEED and megabytes(ours) <= 1.05 * megabytes(theirs)


def chat(folder: Path) -> bool:
    return compare_chat("chat", exported_chat(folder)[0], built_by_peer("fp32"), folder, lambda ours, _: ours < 1e-5)


def children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def chat_int4(folder: Path, subjects: Sequence[str] = ()) -> bool:
    """`subjects` are the texts to calibrate on, which are not those that it is judged on."""
    whole, past, _ = exported_chat(folder)
    flags: list[str | Path] = ["--quantize", "int4", "--target", "onnxruntime"]
    for subject in subjects:
        feed: dict[str, Any] = chat_feed(prose(CHAT, CONTEXT, [subject]), 0, CONTEXT, empty_cache(past))
        np.savez(folder / f"{subject}.npz", **feed)
        flags += ["--data", folder / f"{subject}.npz"]
    started = children_seconds()
    judge.suture("edit", whole, "-o", folder / "int4.onnx", *flags)
    seconds, theirs = children_seconds() - started, built_by_peer("int4")
    title, share = ("chat-int4-data", 0.7) if subjects else ("chat-int4", 0.9)
    is_good = compare_chat(title, folder / "int4.onnx", theirs, folder, lambda ours, peer: ours < share * peer)
    their_seconds = float((theirs.parent / "seconds").read_text())
    print(f"{title}: quantized in {seconds:.1f} s of processor time, to the peer's {their_seconds:.1f}")
    return is_good and (bool(subjects) or seconds <= their_seconds / 5)


def resnet_int8(folder: Path) -> bool:
    paths = static_int8.resnets(folder, static_int8.pictures(16, seed=0))
    feeds = [{"image": image} for image in static_int8.pictures(32, seed=1)]
    sessions = list(map(opened, paths))
    true, *logits = (np.concatenate([judge.run(session, feed)[0] for feed in feeds]) for session in sessions)
    ours, theirs = (float(np.sqrt(np.mean((each - true) ** 2))) for each in logits)
    ratio = speed_up(partial(judge.run, sessions[1], feeds[0]), partial(judge.run, sessions[2], feeds[0]), 30)
    print(f"resnet-int8: {ratio:.2f} times the peer's speed; error of the logits {ours:.2g} to {theirs:.2g}")
    return ours <= theirs and ratio >= LEAST_SPEED


def encoder(folder: Path) -> bool:
    from huggingface_hub import hf_hub_download
    from onnxruntime.transformers.optimizer import optimize_model

    published = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    optimize_model(published, "bert", 12, 384, opt_level=0).save_model_to_file(str(folder / "peer.onnx"))
    judge.suture("fix", published, "-o", folder / "ours.onnx", "--simplify", "--target", "onnxruntime")
    ids = np.tile(prose(ENCODER, 256), (4, 1))
    mask = np.arange(256) < np.array([[256], [200], [256], [90]])
    feed = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * ids}
    ours, theirs = (partial(judge.run, opened(folder / name), feed) for name in ("ours.onnx", "peer.onnx"))
    ratio, error = speed_up(ours, theirs, 10), np.abs(ours()[0] - judge.run(opened(published), feed)[0]).max()
    print(f"encoder: {ratio:.2f} times the peer's speed; largest error {error:.1g}")
    return bool(ratio >= LEAST_SPEED and error < 1e-3)


ROWS: dict[str, Callable[[Path], bool]] = {
    "chat": chat,
    "chat-int4": chat_int4,
    "chat-int4-data": partial(chat_int4, subjects=("import", "formatstrings", "debugger", "comparisons")),
    "encoder": encoder,
    "resnet-int8": resnet_int8,
}


def main() -> int:
    if not set(sys.argv[1:]) <= set(ROWS):
        sys.exit(f"{__doc__}\nThe rows are {', '.join(ROWS)}.")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        short = [row for row in sys.argv[1:] or ROWS if not ROWS[row](Path(scratch))]
    print("short of target:", ", ".join(short) or "none")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main())
