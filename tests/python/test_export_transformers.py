"""Models of Hugging Face: the names of a cache, and traces that meet many tests of sizes."""

import numpy as np
import pytest
import torch

import suture
from exporting import assert_gives, assert_matches, export

transformers = pytest.importorskip("transformers")


def run(path, feed):
    """The outputs by name."""
    session = suture.Session(path)
    arrays = session.run({name: tensor.numpy() for name, tensor in feed.items()})
    return dict(zip((port.name for port in session.outputs), arrays, strict=True))


CACHE_PARTS = [
    f"{layer}.{side}.{part}" for layer in (0, 1) for side in ("decoder", "encoder") for part in ("key", "value")
]


def small_decoder(kind):
    torch.manual_seed(0)
    if kind == "t5":
        config = transformers.T5Config(vocab_size=32, d_model=8, d_kv=4, d_ff=8, num_layers=2, num_heads=2)
        return transformers.T5Model(config).decoder.eval()
    sizes = {"decoder_layers": 2, "decoder_attention_heads": 2, "decoder_ffn_dim": 8, "encoder_attention_heads": 2}
    tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
    config = transformers.WhisperConfig(vocab_size=32, d_model=8, encoder_layers=1, init_std=0.5, **sizes, **tokens)
    return transformers.WhisperModel(config).decoder.eval()


class Step(torch.nn.Module):
    def __init__(self, decoder):
        super().__init__()
        self.decoder = decoder

    def forward(self, ids, memory, cache=None):
        result = self.decoder(input_ids=ids, encoder_hidden_states=memory, past_key_values=cache, use_cache=True)
        return result.last_hidden_state, result.past_key_values


def parts_of(cache):
    sides = {"decoder": cache.self_attention_cache, "encoder": cache.cross_attention_cache}
    return {
        f"{number}.{side}.{part}": getattr(layer, part + "s")
        for side, half in sides.items()
        for number, layer in enumerate(half.layers)
        for part in ("key", "value")
    }


@torch.no_grad()
def step_inputs(step, past, source):
    memory = torch.randn(2, source, 8)
    return torch.randint(3, 32, (2, 1)), memory, step(torch.randint(3, 32, (2, past)), memory)[1]


@pytest.mark.parametrize(("kind", "dynamic"), [("t5", False), ("t5", True), ("whisper", False), ("whisper", True)])
def test_names_reach_their_tensors_in_an_encoder_decoder_cache(tmp_path, kind, dynamic):
    """Names go layer by layer, as the cache iterates: self-attention's key and value, then cross-attention's."""
    step = Step(small_decoder(kind))
    axes = {f"past.{part}": {2: "past" if "decoder" in part else "source"} for part in CACHE_PARTS} | {
        "memory": {1: "source"}
    }
    suture.export(
        step,
        step_inputs(step, 3, 5 if dynamic else 3),
        tmp_path / "m.onnx",
        input_names=["ids", "memory", *(f"past.{part}" for part in CACHE_PARTS)],
        output_names=["hidden", *(f"present.{part}" for part in CACHE_PARTS)],
        dynamic_axes=axes if dynamic else None,
    )
    ids, memory, cache = step_inputs(step, *((4, 7) if dynamic else (3, 3)))
    got = run(
        tmp_path / "m.onnx", {"ids": ids, "memory": memory} | {f"past.{k}": v for k, v in parts_of(cache).items()}
    )
    with torch.no_grad():
        hidden, cache = step(ids, memory, cache)
    for name, expected in ({"hidden": hidden} | {f"present.{k}": v for k, v in parts_of(cache).items()}).items():
        np.testing.assert_allclose(got[name], expected, rtol=1e-3, atol=1e-4, err_msg=name)


def test_output_names_reach_their_tensors_in_the_first_step(tmp_path):
    """The step without a past gives the cache that the next one takes, so its names go in the same order."""
    step = Step(small_decoder("t5"))
    ids, memory = torch.randint(3, 32, (2, 3)), torch.randn(2, 3, 8)
    suture.export(step, (ids, memory), tmp_path / "m.onnx", output_names=["hidden", *CACHE_PARTS])
    got = run(tmp_path / "m.onnx", {"ids": ids, "memory": memory})
    with torch.no_grad():
        for name, expected in parts_of(step(ids, memory)[1]).items():
            np.testing.assert_allclose(got[name], expected, rtol=1e-3, atol=1e-4, err_msg=name)


class Masked(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, ids, mask):
        return self.inner(input_ids=ids, attention_mask=mask, use_cache=False).last_hidden_state


@pytest.mark.parametrize("kind", ["Bert", "Llama"])
@pytest.mark.parametrize("axes", [{0: "batch"}, {0: "batch", 1: "length"}], ids=["batch", "batch_and_length"])
def test_a_trace_that_lost_nothing_is_not_refused(kind, axes):
    """Each `if` of these models goes one way at every size that was asked for, or does the same on both sides."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = getattr(transformers, f"{kind}Config")(vocab_size=32, **sizes)
    model, ids = Masked(transformers.AutoModel.from_config(config)).eval(), torch.randint(32, (2, 5))
    exported = export(model, (ids, torch.ones_like(ids)), dynamic_axes={"ids": axes, "mask": axes}, capture="trace")
    assert exported.verified
    for shape in [(1, 5), (4, 5), (1, 1), (3, 40)][: 2 * len(axes)]:
        ids = torch.randint(32, shape)
        assert_matches(exported, model, ids, torch.ones_like(ids))


@pytest.mark.parametrize("names", [["attention_mask"], ["attention_mask", "position_ids"]], ids=len)
def test_a_mask_with_sizes_of_its_own_does_not_cost_further_captures(names):
    """Transformers takes a mask that is shorter than the tokens, and no capture does."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    model = transformers.LlamaModel(transformers.LlamaConfig(vocab_size=32, use_cache=False, **sizes)).eval()

    def inputs(batch, length):
        ids = torch.randint(32, (batch, length))
        others = {"attention_mask": torch.ones_like(ids), "position_ids": torch.arange(length).repeat(batch, 1)}
        return {"input_ids": ids, **{name: others[name] for name in names}}

    axes = {name: [0, 1] for name in ("input_ids", *names)}
    exported = export(model, kwargs=inputs(1, 7), dynamic_axes=axes, expect=["does not take every size"])
    assert (exported.capture, exported.given_up, exported.verified) == ("export", [], True)
    feed = inputs(3, 11)
    assert_gives(exported, feed.values(), model(**feed).last_hidden_state)


def small_chat():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=32, **sizes)).eval()


def test_names_for_an_empty_cache_are_all_reported():
    model = small_chat()
    cache = transformers.DynamicCache(config=model.config)
    kwargs = {"input_ids": torch.tensor([[1, 2, 3]]), "past_key_values": cache, "use_cache": True}
    said = "name nothing: past.0.key, past.0.value. An empty cache holds no tensors"
    export(model, kwargs=kwargs, input_names=["input_ids", "past.0.key", "past.0.value"], expect=[said])


def test_a_mask_that_was_left_static_is_named():
    kwargs = {"input_ids": torch.tensor([[1, 2, 3]]), "attention_mask": torch.ones(1, 3, dtype=torch.long)}
    with pytest.raises(suture.ModelError, match="If a size of attention_mask depends on that axis"):
        suture.export(small_chat(), kwargs=kwargs, dynamic_axes={"input_ids": {1: "length"}}, capture="export")
