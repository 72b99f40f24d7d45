"""Five scripts on which torch.onnx.export fails, with one word changed."""

import pytest
import torch
from torch import nn

import suture
from exporting import assert_gives, assert_matches, export, ports


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(5, 4)
        self.scheduler = pytest.importorskip("diffusers").DDPMScheduler(num_train_timesteps=20)

    def forward(self, obs, mask, noise=None):
        trajectory = torch.randn(obs.shape) if noise is None else noise[0].clone()
        self.scheduler.set_timesteps(3)
        for step, t in enumerate(self.scheduler.timesteps, 1):
            trajectory[mask] = obs[mask]
            predicted = self.net(torch.cat([trajectory, t.expand(*obs.shape[:2], 1)], -1)).tanh()
            with pytest.MonkeyPatch.context() as patch:
                if noise is not None:
                    patch.setattr(
                        "diffusers.schedulers.scheduling_ddpm.randn_tensor", lambda *_, k=step, **__: noise[k]
                    )
                trajectory = self.scheduler.step(predicted, t, trajectory).prev_sample
        trajectory[mask] = obs[mask]
        return trajectory


def observations(batch):
    return torch.randn(batch, 5, 4), torch.rand(batch, 5, 4) < 0.3


def test_a_sampling_loop_with_the_noise_supplied(tmp_path):
    policy, path = Policy(), tmp_path / "policy.onnx"
    axes = {"obs": {0: "batch"}, "mask": {0: "batch"}, "noise": {1: "batch"}}
    example = (*observations(2), torch.randn(4, 2, 5, 4))
    export(policy, example, path, opset_version=17, dynamic_axes=axes)
    assert suture.load(path).opset == 17
    assert_matches(path, policy, *observations(7), torch.randn(4, 7, 5, 4))


def test_a_sampling_loop_that_draws_its_noise(tmp_path):
    obs, mask = observations(2)
    exported = export(
        Policy(), (obs, mask), tmp_path / "policy.onnx", opset_version=17, input_names=["obs"], expect=["only shapes"]
    )
    session = suture.Session(tmp_path / "policy.onnx")
    first, second = (torch.from_numpy(session.run({"obs": obs.numpy(), "mask": mask.numpy()})[0]) for _ in range(2))
    assert not exported.verified
    assert torch.equal(first[mask], obs[mask])
    assert first.isfinite().all()
    assert not torch.equal(first, second)


def unet(**settings):
    """Its attention is all in the middle block, which keeps the test short."""
    blocks = {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2, "layers_per_block": 1}
    widths = {"block_out_channels": (8, 16), "norm_num_groups": 4, "cross_attention_dim": 12, "attention_head_dim": 2}
    return pytest.importorskip("diffusers").UNet2DConditionModel(**blocks, **widths, **settings)


def test_a_unet_at_opset_14(tmp_path):
    model, path = unet(), tmp_path / "unet.onnx"
    export(
        model,
        (torch.randn(2, 4, 8, 8), torch.randn(2), torch.randn(2, 7, 12), False),
        f=path.as_posix(),
        input_names=["sample", "timestep", "encoder_hidden_states", "return_dict"],
        output_names=["out_sample"],
        dynamic_axes={
            "sample": {0: "batch", 1: "channels", 2: "height", 3: "width"},
            "timestep": {0: "batch"},
            "encoder_hidden_states": {0: "batch", 1: "sequence"},
        },
        do_constant_folding=True,
        opset_version=14,
        expect=["fixes these, so they are not dynamic: axis 1 of sample."],
    )
    assert suture.load(path).opset == 14
    for height, width in [(12, 16), (7, 10)]:
        feed = torch.randn(3, 4, height, width), torch.rand(3) * 100, torch.randn(3, 5, 12)
        assert_gives(path, feed, model(*feed).sample)


class Assign(nn.Module):
    def forward(self, indices, t1, t2):
        t1[:, indices] = t2
        return t1


def test_assignment_to_columns_with_every_axis_dynamic(tmp_path):
    t1 = torch.zeros(4, 6)
    export(
        Assign(),
        (torch.tensor([1, 4]), t1, torch.ones(4, 2)),
        tmp_path / "assign.onnx",
        input_names=["indices", "t1", "t2"],
        dynamic_axes={"indices": [0], "t1": [0, 1], "t2": [0, 1]},
    )
    assert not t1.any()
    assert_matches(tmp_path / "assign.onnx", Assign(), torch.tensor([8, 0, -2]), torch.randn(2, 9), torch.randn(2, 3))


class EarlyExit(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.early, self.last = nn.Linear(4, 8), nn.Linear(8, 3), nn.Linear(8, 3)
        self.threshold = torch.tensor([0.0])

    def forward(self, x):
        hidden = self.body(x)
        if x.mean() > self.threshold:
            return self.early(hidden)
        return self.last(hidden.relu())


class EarlyExitByCond(EarlyExit):
    def forward(self, x):
        early, last = (lambda hidden: self.early(hidden)), (lambda hidden: self.last(hidden.relu()))
        return torch.cond(x.mean() > self.threshold, early, last, (self.body(x),))


@pytest.mark.parametrize(("kind", "capture"), [(EarlyExitByCond, "export"), (EarlyExit, "script")])
def test_an_early_exit_is_right_on_both_branches(kind, capture):
    model = kind()
    exported = export(model, (torch.rand(1, 4),), dynamic_axes={"x": {0: "batch"}})
    assert exported.capture == capture
    for x in (torch.rand(5, 4), -torch.rand(3, 4)):
        assert_gives(exported, [x], EarlyExit.forward(model, x))


def test_an_sdxl_unet_in_float16(tmp_path):
    extras = {"addition_time_embed_dim": 4, "projection_class_embeddings_input_dim": 32}
    model, path = unet(addition_embed_type="text_time", **extras).half(), tmp_path / "sdxl.onnx"

    def inputs(batch, height, width):
        shapes = (batch, 4, height, width), (1,), (batch, 7, 12), (batch, 8), (batch, 6)
        return [torch.randn(shape).half() for shape in shapes]

    def arguments(sample, timestep, context, text_embeds, time_ids):
        return sample, timestep, context, {"added_cond_kwargs": {"text_embeds": text_embeds, "time_ids": time_ids}}

    export(
        model,
        arguments(*inputs(2, 8, 8)),
        path,
        export_params=True,
        opset_version=19,
        input_names=["sample", "timestep", "encoder_hidden_states", "text_embeds", "time_ids"],
        output_names=["latent"],
        dynamic_axes={
            "sample": {"0": "2B", "2": "H", "3": "W"},
            "encoder_hidden_states": {"0": "2B"},
            "latent": {"0": "2B", "2": "H", "3": "W"},
            "text_embeds": {"0": "2B"},
            "time_ids": {"0": "2B"},
        },
    )
    saved = suture.load(path)
    assert saved.opset == 19
    assert ports([*saved.inputs, *saved.outputs]) == {
        "sample": ["2B", 4, "H", "W"],
        "timestep": [1],
        "encoder_hidden_states": ["2B", 7, 12],
        "text_embeds": ["2B", 8],
        "time_ids": ["2B", 6],
        "latent": ["2B", 4, "H", "W"],
    }
    *args, kwargs = arguments(*(feed := inputs(4, 12, 6)))
    assert_gives(path, feed, model(*args, **kwargs).sample, tolerance=2e-2)
