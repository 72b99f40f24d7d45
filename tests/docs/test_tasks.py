"""What the examples of the guides to editing and rewriting write gives the right numbers."""

import numpy as np
import pytest
from onnx import numpy_helper

import doc_pages
import judge
from edited import Edited, assert_close
from graph_text import normal
from judge import ROOT

MODELS = ROOT / "fixtures" / "cookbook"
CLASSIFIER, DETECTOR, ENCODER = (Edited(MODELS / f"{name}.onnx") for name in ("classifier", "detector", "encoder"))
IMAGE = normal(1, 3, 16, 16)
IDS = np.random.default_rng(0).integers(0, 20, (3, 6))


@pytest.fixture(scope="module", params=[doc_pages.run_commands, doc_pages.run_python], ids=["commands", "python"])
def written(request, tmp_path_factory):
    files = {}
    for page in ("editing", "rewriting"):
        folder = tmp_path_factory.mktemp(page)
        request.param(ROOT / "docs" / "guide" / f"{page}.md", folder)
        files |= {path.stem: path for path in folder.glob("*.onnx")}
    return lambda name: Edited(files[name])


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def test_a_two_line_rule_lowers_a_custom_operator(written):
    data = sorted((ROOT / "fixtures" / "exports" / "op_custom_symbolic").glob("data*.npz"))
    assert len(data) == 3
    for inputs, expected in map(judge.load_data, data):
        assert_close(written("gate").run(*inputs), expected)


def test_attention_is_fused(written):
    assert "Attention" in written("fused").operators and "Softmax" not in written("fused").operators
    assert_close(written("expanded").run(IDS[:1]), ENCODER.run(IDS[:1]))


def test_the_detector_gives_what_suppression_picks_from(written):
    import torch
    from torchvision.ops import nms

    assert written("raw").ports("output") == ["boxes: float32[1,16,4]", "scores: float32[1,16]"]
    boxes, scores = (torch.tensor(each[0]) for each in written("raw").run(IMAGE))
    kept = nms(boxes, scores, 0.5)
    assert_close(DETECTOR.run(IMAGE), [boxes[kept], scores[kept]])


def test_the_classifier_takes_pixels(written):
    pixels = np.random.default_rng(0).integers(0, 256, (1, 16, 16, 3), np.uint8)
    image = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert_close(written("pixels").run(pixels), CLASSIFIER.run(image.transpose(0, 3, 1, 2).astype(np.float32)))


def test_the_encoder_takes_a_batch(written):
    assert_close(written("batched").run(IDS), [np.concatenate([ENCODER.run(row[None])[0] for row in IDS])])


def test_the_encoder_in_float16(written):
    weights = {w.name: numpy_helper.to_array(w) for w in written("half").model.graph.initializer}
    assert weights["embedding.weight"].dtype == np.float16
    assert_close(written("half").run(IDS[:1]), ENCODER.run(IDS[:1]), 1e-2)


def test_embeddings_logits_and_a_new_head(written):
    weights = {w.name: numpy_helper.to_array(w) for w in CLASSIFIER.model.graph.initializer}
    logits, embedding = written("features").run(IMAGE)
    assert_close(
        [softmax(logits), embedding @ weights["head.weight"].T + weights["head.bias"]], [*CLASSIFIER.run(IMAGE), logits]
    )
    expected = softmax(embedding @ np.load(MODELS / "two_classes.npy").T + np.float32([0.5, -0.5]))
    assert_close(written("binary").run(IMAGE), [expected])


def test_the_encoder_takes_int32(written):
    assert "Cast" not in written("int32").operators
    assert_close(written("int32").run(IDS[:1].astype(np.int32)), ENCODER.run(IDS[:1]))
