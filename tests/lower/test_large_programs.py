"""Lowering takes time and memory in proportion to the model, or stops at a stated limit."""

import resource
import subprocess

import numpy as np
import torch

import judge

ONES = torch.ones(1, 4)


def export(folder, function, spec, *flags):
    """With 1 GiB of memory, and killed long before it could hurt the machine."""

    def confine():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    function.save(str(folder / "m.pt"))
    words = [judge.program(), "export", folder / "m.pt", "-o", folder / "m.onnx", "--input", spec, *flags]
    return subprocess.run(words, capture_output=True, text=True, preexec_fn=confine)


def compiled(*lines):
    return torch.jit.CompilationUnit("\n    ".join(["def forward(x):", *lines]) + "\n").forward


def assert_exports(folder, function, x):
    done = export(folder, function, judge.input_spec("x", x.dtype, x.shape))
    assert done.returncode == 0, done.stderr
    [got] = judge.run(judge.session(folder / "m.onnx"), {"x": x.numpy()})
    np.testing.assert_array_equal(got, function(x).numpy())


def test_loops_nested_too_deeply_are_refused(tmp_path):
    loops = ["    " * depth + f"for i{depth} in range(x.size(0)):" for depth in range(16)]
    done = export(
        tmp_path, compiled("y = x", *loops, "    " * 16 + "y = torch.cat([y, x])", "return y"), "x:float32[n,4]"
    )
    assert done.returncode == 1 and "nested over 8 deep" in done.stderr, done.stderr


def test_a_list_filled_by_two_loops_takes_memory_in_proportion(tmp_path):
    """40,000 items, as for the patches of an image."""
    loops = ["for i in range(200):", "    for j in range(200):", "        items.append(i - 2 * j)"]
    assert_exports(tmp_path, compiled("items = [0]", *loops, "return x + items[-1] + len(items)"), ONES)


def test_writes_along_a_chain_of_views_take_memory_in_proportion(tmp_path):
    def forward(x):
        y = x.clone()
        for _ in range(2000):
            y = y.transpose(0, 1)
            y += 1
        return y

    x = torch.arange(6.0).reshape(2, 3)
    assert_exports(tmp_path, torch.jit.trace(forward, x, check_trace=False), x)


def test_a_list_that_keeps_doubling_ends_in_a_message(tmp_path):
    function = compiled("items = [1]", "for _ in range(40):", "    items += items", "return x + len(items)")
    done = export(tmp_path, function, "x:float32[4]")
    assert done.returncode == 1 and "limit of 4194304 items" in done.stderr, done.stderr

    lets = " ".join(f"let a{k + 1} = a{k} + a{k}" for k in range(40))
    (tmp_path / "r.rules").write_text(f"aten::relu(x) let a0 = [1] {lets} if len(a40) > 0 => Neg(x);")
    done = export(tmp_path, compiled("return x.relu()"), "x:float32[4]", "--rules", tmp_path / "r.rules")
    assert done.returncode == 1 and "limit of 4194304 items" in done.stderr, done.stderr
