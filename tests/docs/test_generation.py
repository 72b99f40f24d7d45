"""The recipes that generate text pick the tokens that PyTorch picks.

They run as they stand, on small random models: `from_pretrained` prefers a folder of the model's name to the hub.
"""

import runpy
import wave
from collections import Counter

import numpy as np
import onnx
import torch
import transformers

import doc_pages
import judge

SPECIAL = ["<|endoftext|>", "<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
VOCABULARY = {token: index for index, token in enumerate([*SPECIAL, *map(chr, range(33, 127)), "Ġ"])}
COMMON = {"vocab_size": len(VOCABULARY), "bos_token_id": 1, "eos_token_id": 0, "pad_token_id": 0}


def save_chat_model(folder):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "initializer_range": 0.3}
    config = transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes, **COMMON)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    transformers.GPT2Tokenizer(VOCABULARY, [], chat_template="{{ messages[0].content }}").save_pretrained(folder)


def save_whisper(folder):
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    sides = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    config = transformers.WhisperConfig(d_model=16, init_std=0.3, decoder_start_token_id=1, **sides, **COMMON)
    transformers.WhisperForConditionalGeneration(config).save_pretrained(folder)
    tokenizer = transformers.WhisperTokenizer(VOCABULARY, [])
    transformers.WhisperProcessor(transformers.WhisperFeatureExtractor(), tokenizer).save_pretrained(folder)


def test_the_recipes_generate_what_pytorch_does(tmp_path, monkeypatch):
    torch.manual_seed(0)
    save_chat_model(tmp_path / "HuggingFaceTB" / "SmolLM2-135M-Instruct")
    save_whisper(tmp_path / "openai" / "whisper-tiny")
    with wave.open(str(tmp_path / "speech.wav"), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes((8000 * np.sin(np.arange(16000) ** 1.2)).astype(np.int16).tobytes())
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text(doc_pages.script_under(judge.ROOT / "docs/guide/cookbook.md", "Generating text"))
    with torch.no_grad():
        made = runpy.run_path(str(script))

        prompt, answer, heard = made["prompt"], made["answer"], made["heard"]
        logits = made["model"](torch.tensor([prompt + answer[:-1]])).logits
        assert len(answer) > 3 and logits[0, len(prompt) - 1 :].argmax(-1).tolist() == answer
        ids = torch.tensor([[1, 2, 3, 4, *heard[:-1]]])
        logits = made["whisper"](torch.tensor(np.array(made["features"])), decoder_input_ids=ids).logits
        assert len(heard) > 3 and logits[0, 3:].argmax(-1).tolist() == heard

    for name, attentions in {"chat": 1, "encoder": 1, "first_decoder": 2, "next_decoder": 2}.items():
        counts = Counter(node.op_type for node in judge.nodes(onnx.load(f"{name}.onnx").graph))
        assert (counts["MultiHeadAttention"], counts["Softmax"]) == (attentions, 0)
