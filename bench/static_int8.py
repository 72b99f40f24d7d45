"""ResNet-18 with static int8 activations, from suture and from ONNX Runtime's quantizer. results.py prints the row."""

from pathlib import Path

import numpy as np
import torch
import torchvision
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from safetensors.torch import load_file

import judge
import suture
from judge import Array


def pictures(count: int, seed: int) -> list[Array]:
    """Overlapping striped discs of many sizes, whose edges and spectrum are like those of photographs."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:224, :224].astype(np.float32)
    made = []
    for _ in range(count):
        image, tint = np.zeros((3, 224, 224), np.float32), random.normal(0, 0.4, 3)
        for radius in [999, *sorted(5 / random.uniform(0.03, 0.6, random.integers(5, 50)), reverse=True)]:
            top, left = random.uniform(0, 224, 2)
            inside = (y - top) ** 2 + (x - left) ** 2 < radius**2
            stripes = random.exponential(0.2) * np.sin(
                random.normal(0, 0.3) * x[inside] + random.normal(0, 0.3) * y[inside]
            )
            image[:, inside] = (tint + random.normal() + random.normal(0, 0.3, 3))[:, None] + stripes
        made.append(np.clip(image + random.normal(0, 0.05, image.shape), -2, 2.4).astype(np.float32)[None])
    return made


class Reader(quantization.CalibrationDataReader):
    def __init__(self, images: list[Array]) -> None:
        self.feeds = iter({"image": image} for image in images)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.feeds, None)


def resnets(folder: Path, images: list[Array]) -> tuple[Path, Path, Path]:
    """In float32, ours and the peer's. The peer's weights keep to 7 bits, which is its best on a CPU without VNNI."""
    whole, ours, theirs = (folder / f"resnet-{name}.onnx" for name in ("float32", "ours", "peer"))
    model = torchvision.models.resnet18().eval()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    suture.export(model, (torch.from_numpy(images[0]),), whole, input_names=["image"], verbose=False)
    flags: list[str | Path] = []
    for number, image in enumerate(images):
        np.savez(folder / f"image{number}.npz", image=image)
        flags += ["--data", folder / f"image{number}.npz"]
    judge.suture("edit", whole, "-o", ours, "--quantize", "int8", "--activations", *flags)
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        whole, theirs, Reader(images), per_channel=True, reduce_range=True, activation_type=unsigned
    )
    return whole, ours, theirs
