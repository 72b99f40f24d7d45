from functools import partial

import torch
import torch.nn.functional as F

from oracle import check, floats, ints, made


def signs(shape):
    return made(shape, lambda sizes: torch.randint(0, 2, sizes) * 2.0 - 1)


def each_reduction(loss, **options):
    return lambda *tensors: [loss(*tensors, reduction=how, **options) for how in ("none", "mean", "sum")]


def test_elementwise_losses():
    pair = ("B", 3), ("B", 3)
    chances = floats(("B", 3), 0, 1)
    edges = torch.tensor([0.0, 1.0, 0.0, 1.0]), torch.tensor([0.0, 0.0, 1.0, 1.0])
    check(
        {
            "mse": (each_reduction(F.mse_loss), *pair),
            "mse in float16": (F.mse_loss, *[floats(("B", 3), dtype=torch.float16)] * 2),
            "l1": (each_reduction(F.l1_loss), *pair),
            "smooth l1": (each_reduction(F.smooth_l1_loss, beta=0.7), *pair),
            "smooth l1, beta 0": (lambda x, y: torch.ops.aten.smooth_l1_loss(x, y, 0, 0.0), *edges),
            "huber": (each_reduction(F.huber_loss, delta=0.7), *pair),
            "bce": (each_reduction(F.binary_cross_entropy), chances, chances, (3,)),
            "bce at 0 and 1": (each_reduction(F.binary_cross_entropy), *edges),
            "logits": (F.binary_cross_entropy_with_logits, floats(("B", 3), -200, 200), chances),
            "weighted logits": (
                lambda x, y, w, p: F.binary_cross_entropy_with_logits(x, y, w, pos_weight=p),
                *(("B", 3), chances, (3,), floats((3,), 0, 3)),
            ),
            "kl": (each_reduction(F.kl_div), *edges),
            "kl of logs": (partial(F.kl_div, log_target=True, reduction="batchmean"), *pair),
            "poisson": (partial(F.poisson_nll_loss, full=True), ("B", 3), ints(("B", 3), 0, 5)),
            "poisson of rates": (partial(F.poisson_nll_loss, log_input=False), chances, chances),
            "soft margin": (F.soft_margin_loss, ("B", 3), signs(("B", 3))),
            "ranking": (partial(F.margin_ranking_loss, margin=0.3), *pair, signs(("B", 3))),
            "hinge": (each_reduction(F.hinge_embedding_loss), ("B", 3), ints(("B", 3), -1, 2)),
            "cosine": (each_reduction(F.cosine_embedding_loss, margin=0.1), *pair, signs(("B",))),
            "triplet": (each_reduction(F.triplet_margin_loss, swap=True, p=3), *pair, ("B", 3)),
        }
    )


def test_class_losses():
    weights = floats((4,), 0.5, 2)
    check(
        {
            "nll": (each_reduction(F.nll_loss, ignore_index=-1), ("B", 4), ints(("B",), -1, 4), weights),
            "nll unbatched": (each_reduction(F.nll_loss), (4,), ints((), 0, 4), weights),
            "nll of images": (
                lambda x, y: torch.ops.aten.nll_loss2d_forward(x, y, None, 1, 2),
                (2, 4, 3, 3),
                ints((2, 3, 3), 0, 4),
            ),
            "all ignored": (each_reduction(F.cross_entropy, ignore_index=0), (3, 4), ints((3,), 0, 1)),
            "smoothed": (
                each_reduction(F.cross_entropy, ignore_index=1, label_smoothing=0.2),
                *(("B", 4, "T"), ints(("B", "T"), 0, 4), weights),
            ),
            "probabilities": (
                each_reduction(F.cross_entropy, label_smoothing=0.1),
                *(("B", 4, 2), floats(("B", 4, 2), 0, 1), weights),
            ),
            "margin": (lambda x, y, w: F.multi_margin_loss(x, y, 2, 0.5, w), ("B", 4), ints(("B",), 0, 4), weights),
            "margin unbatched": (each_reduction(F.multi_margin_loss), (4,), ints((), 0, 4)),
            "multilabel": (each_reduction(F.multilabel_margin_loss), ("B", 4), ints(("B", 4), -1, 4)),
            "multilabel unbatched": (each_reduction(F.multilabel_margin_loss), (4,), torch.tensor([3, 0, -1, 1])),
        }
    )


def test_chunked_linear_cross_entropy():
    loss = each_reduction(F.linear_cross_entropy, ignore_index=2, options=torch.nn.LinearCrossEntropyOptions())
    check((loss, (6, 3), (4, 3), ints((6,), 0, 4)), route="pt2")


def test_ctc_loss():
    scores = made(("T", 3, 4), lambda sizes: torch.randn(sizes).log_softmax(-1))
    frames = torch.tensor([6, 5, 2])
    padded = torch.tensor([[1, 1, 2], [3, 0, 0], [2, 2, 0]])  # The last cannot fit into two frames.
    check(
        {
            "padded": (each_reduction(F.ctc_loss), scores, padded, frames, torch.tensor([3, 1, 2])),
            "end to end": (
                each_reduction(F.ctc_loss, blank=3, zero_infinity=True),
                *(scores, torch.tensor([0, 1, 0, 2, 2]), frames, torch.tensor([3, 0, 2])),
            ),
            "unbatched": (
                lambda x, y: F.ctc_loss(x[:, 0], y, [6], [2], reduction="none"),
                scores,
                torch.tensor([1, 2]),
            ),
            "unlikely": (lambda x, y: F.ctc_loss(x * 100, y, [6, 5, 4], [3, 1, 2]), scores, padded),
            "core": (lambda x, y: torch.ops.aten._ctc_loss(x, y, [6, 5, 4], [3, 1, 2])[0], scores, padded),
        },
        sizes={"T": (7, 9, 6)},
    )


def test_distances():
    points = ("B", 1, "P", 3), (2, "R", 3)
    check(
        [
            (partial(F.pairwise_distance, p=1, keepdim=True), ("B", 3), (3,)),
            (F.cosine_similarity, ("B", 1, 2), (1, "N", 2)),
            (F.cosine_similarity, torch.zeros(2, 3), (2, 3)),
            (lambda a, b: [torch.cdist(a, b, p) for p in (0, 1, 2, 2.5, torch.inf)], *points),
            (lambda a: torch.cdist(a, a), floats(("P", 3), 10, 11)),
            (lambda a, b: torch.ops.aten._cdist_forward(a, b, 2, 2), *points),
            (torch.ops.aten._euclidean_dist, ("P", 3), (30, 3)),
            (F.pdist, ("N", 3)),
            (lambda x: torch.ops.aten._pdist_forward(x, 1), ("N", 3)),
        ],
        sizes={"P": (4, 7, 0), "N": (5, 8, 1)},
    )
