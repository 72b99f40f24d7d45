"""Writes the small models of docs/guide/editing.md, as PyTorch's TorchScript exporter makes them at batch 1."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import nms

FOLDER = Path(__file__).resolve().parent.parent / "fixtures" / "cookbook"


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 4, 3, stride=2), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
        self.head = nn.Linear(4, 10)

    def forward(self, image: Tensor) -> Tensor:
        return self.head(self.features(image).view(1, -1)).softmax(-1)


class Normalize(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
        return ((pixels.float() / 255 - mean) / deviation).permute(0, 3, 1, 2)


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.boxes, self.scores = nn.Conv2d(3, 4, 4, stride=4), nn.Conv2d(3, 1, 4, stride=4)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        corner, size = self.boxes(image).flatten(2)[0].T.split(2, 1)
        boxes, scores = torch.cat([corner, corner + size.exp()], 1), self.scores(image).flatten().sigmoid()
        kept = nms(boxes, scores, 0.5)
        return boxes[kept], scores[kept]


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.qkv, self.norm = nn.Embedding(20, 8), nn.Linear(8, 24), nn.LayerNorm(8)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.embedding(ids)
        q, k, v = (part.view(1, 6, 2, 4).transpose(1, 2) for part in self.qkv(x).split(8, -1))
        attended = (q @ k.transpose(2, 3) / 2).softmax(-1) @ v
        return self.norm(x + attended.transpose(1, 2).reshape(1, 6, 8))


def write_perceptron() -> None:
    """Its layers are wide enough to quantize."""
    torch.manual_seed(0)
    module, features = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 10)), torch.randn(100, 32)
    torch.onnx.export(
        module,
        (features,),
        FOLDER / "perceptron.onnx",
        dynamo=False,
        input_names=["features"],
        output_names=["logits"],
        dynamic_axes={"features": {0: "batch"}, "logits": {0: "batch"}},
    )
    np.savez(FOLDER / "features.npz", features=features.numpy())


def main() -> None:
    torch.manual_seed(0)
    image = torch.randn(1, 3, 16, 16)
    models: list[tuple[nn.Module, Tensor, str, list[str]]] = [
        (Classifier(), image, "image", ["probabilities"]),
        (Normalize(), torch.zeros(1, 16, 16, 3, dtype=torch.uint8), "pixels", ["image"]),
        (Detector(), image, "image", ["boxes", "scores"]),
        (Encoder(), torch.zeros(1, 6, dtype=torch.int64), "ids", ["hidden"]),
    ]
    for module, example, name, outputs in models:
        path = FOLDER / f"{type(module).__name__.lower()}.onnx"
        torch.onnx.export(module.eval(), (example,), path, dynamo=False, input_names=[name], output_names=outputs)
    np.save(FOLDER / "two_classes.npy", torch.randn(2, 4).numpy())
    write_perceptron()


if __name__ == "__main__":
    main()
