from functools import partial

import pytest
import torch
from torch import fft

from oracle import check, floats, ints


def takes_complex(name):
    return not name.startswith(("rfft", "ihfft"))


def transform(name, *variants):
    function = getattr(fft, name)
    prepare = torch.view_as_complex if takes_complex(name) else lambda x: x
    return lambda x: [function(prepare(x), **options) for options in variants]


KINDS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
VARIANTS = {
    "": [{}, {"n": 7, "norm": "ortho"}, {"n": 4, "dim": 0, "norm": "forward"}],
    "2": [{}, {"s": (9, 3), "norm": "forward"}],
    "n": [{"norm": "ortho"}, {"s": (-1, 5), "dim": (1, 0)}],
}


@pytest.mark.parametrize(("route", "opset"), [("pt", 20), ("pt", 17), ("core", 20)])
def test_transforms(route, opset):
    shape = ("M", "N", 2) if route == "pt" else (5, 6, 2)
    cases = {
        kind + axes: (transform(kind + axes, *variants), shape)
        for kind in KINDS
        for axes, variants in VARIANTS.items()
        if axes == "" or opset == 20
    }
    check(cases, route=route, opset=opset)


def test_real_and_integer_inputs():
    check([(fft.fft, ints(("N",))), (fft.irfft, ("N",)), (fft.ifft2, floats((4, "N"), dtype=torch.float64))])


def test_a_long_odd_length_keeps_its_precision():
    check((partial(fft.rfft, norm="ortho"), (5001,)), atol=2e-6)


def test_a_power_of_two_is_one_transform_in_float32():
    counts = check((fft.rfft, ("B", 16))).op_types
    assert counts["DFT"] == 1
    assert "Cast" not in counts


def test_frequencies():
    check(
        [
            (lambda x: (fft.fftshift(x), fft.ifftshift(x, dim=1), fft.fftshift(fft.fft(x), -1)), ("M", "N")),
            (lambda x: (fft.fftfreq(x.shape[0], 0.1), fft.rfftfreq(x.shape[0], dtype=torch.float64)), ("N",)),
        ]
    )


def test_short_time_transform():
    stft = partial(torch.stft, return_complex=True)
    window = floats((10,), 0.5, 1)

    def inverse(z, w, **options):
        return torch.istft(torch.view_as_complex(z), 12, 4, 10, w, **options)

    check(
        [
            (lambda x, w: stft(x, 13, 3, 10, w), ("B", "T"), window),
            (lambda x: stft(x, 16, win_length=9, center=False, normalized=True, onesided=False), ("T",)),
            (lambda x, w: stft(x, 16, 5, 10, w, center=False, align_to_window=True), ("T",), window),
            (lambda x: torch.stft(x, 8, pad_mode="constant", return_complex=False), (2, "T")),
            (lambda z, w: stft(torch.view_as_complex(z), 10, window=w), ("T", 2), window),
            (inverse, ("B", 7, "F", 2), window),
            (partial(inverse, length=18, normalized=True), (7, 6, 2), window),
            (lambda z: torch.istft(torch.view_as_complex(z), 12, length=30), (7, 6, 2)),
            (partial(inverse, onesided=False), (12, 6, 2), window),
            (partial(inverse, return_complex=True), (12, 6, 2), window),
        ],
        sizes={"T": (40, 57, 31)},
    )
