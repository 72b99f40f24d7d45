"""The recipe of the sentence encoder scores texts as PyTorch does.

It runs as it stands, on a small random model: `from_pretrained` prefers a folder of the model's name to the hub.
"""

import runpy
import string

import numpy as np
import torch
import transformers

import doc_pages
import judge


def test_the_quantized_encoder_scores_as_pytorch_does(tmp_path, monkeypatch):
    torch.manual_seed(0)
    letters = [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
    vocabulary = {token: index for index, token in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters])}
    sizes = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 1, "num_attention_heads": 2}
    folder = tmp_path / "sentence-transformers" / "all-MiniLM-L6-v2"
    transformers.BertModel(transformers.BertConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(folder)
    transformers.BertTokenizer(vocabulary).save_pretrained(folder)
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text(doc_pages.script_under(judge.ROOT / "docs/guide/cookbook.md", "A quantized sentence encoder"))
    made = runpy.run_path(str(script))

    with torch.no_grad():
        questions, texts = (
            made["embedder"](*map(torch.from_numpy, made["feed"](made[name]).values()))
            for name in ("questions", "texts")
        )
    np.testing.assert_allclose(made["scores"], questions @ texts.T, atol=2e-3)
    assert (tmp_path / "embedder-int8.onnx").stat().st_size < 0.4 * (tmp_path / "embedder.onnx").stat().st_size
