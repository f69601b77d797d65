"""One contract over the whole registry."""

import inspect

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import rung
from rung import RungError

BUILT_IN = [
    "ce",
    "exp-mse",
    "mean-variance",
    "binomial",
    "lp",
    "wu-wass",
    "unimodal-net",
    "oe",
    "coral",
    "corn",
    "clm",
    "emd",
    "kappa",
    "cost-sensitive",
    "regression",
    *("sord", "slace", "cdw-ce", "beta", "triangular", "poisson", "geometric", "ecoc"),
    *("binomial-head", "poisson-head", "gaussian-head"),
]
VARIANTS = [(name, {}) for name in BUILT_IN] + [
    ("clm", {"link": "probit"}),
    ("clm", {"link": "cloglog"}),
    ("exp-mse", {"power": 1}),
    ("exp-mse", {"normalize": True}),
    ("wu-wass", {"distance": "kl"}),
    ("kappa", {"ce_weight": 0.5}),
]


@pytest.fixture(params=VARIANTS, ids=lambda each: "-".join([each[0], *map(str, each[1].values())]))
def variant(request):
    torch.manual_seed(0)
    return request.param


def case(variant, shape=(12,), classes=5, dtype=torch.float64):
    head = rung.methods.create(variant[0], 4, classes, **variant[1]).to(dtype)
    outputs = head(2 * torch.randn(*shape, 4, dtype=dtype)).detach().requires_grad_()
    return head, outputs, torch.randint(classes, shape)


def test_the_registry_holds_them_all():
    assert set(BUILT_IN) <= set(rung.methods.names())


@pytest.mark.parametrize("shape", [(), (1,), (7,), (2, 3, 4)])
def test_any_leading_dimensions(variant, shape):
    head, outputs, target = case(variant, shape)
    probs = head.probs(outputs)
    assert probs.shape == (*shape, 5)
    assert (probs >= 0).all()
    torch.testing.assert_close(probs.sum(-1), torch.ones(shape, dtype=probs.dtype))
    flat = head.loss(outputs.reshape(-1, outputs.shape[-1]), target.reshape(-1))
    torch.testing.assert_close(head.loss(outputs, target), flat)
    torch.testing.assert_close(head.loss(outputs, target[..., None]), flat)
    assert head.predict(outputs).shape == shape


def test_gradcheck(variant):
    if variant[1].get("distance") == "kl":
        pytest.skip("the KL form treats the nearest point as a constant")
    head, outputs, target = case(variant)
    assert torch.autograd.gradcheck(lambda values: head.loss(values, target), outputs)


def test_weights_equal_repeated_rows(variant):
    head, outputs, target = case(variant)
    per_row, per_class = torch.randint(4, (12,)), torch.tensor([1, 3, 0, 2, 1])
    repeats = per_row * per_class[target]
    expected = head.loss(outputs.repeat_interleave(repeats, 0), target.repeat_interleave(repeats))
    weighted = head.loss(outputs, target, sample_weight=per_row, class_weight=per_class)
    torch.testing.assert_close(weighted, expected)


@pytest.mark.parametrize("ignored", [-100, 2, 255])
def test_ignored_rows_count_for_nothing(variant, ignored):
    head, outputs, target = case(variant)
    target[:4] = ignored
    kept = target != ignored
    padded = torch.where(kept[:, None], outputs, torch.nan)
    expected = head.loss(outputs[kept], target[kept])
    torch.testing.assert_close(head.loss(padded, target, ignore_index=ignored), expected)


@pytest.mark.parametrize("rows", [0, 3])
def test_no_counted_row_gives_zero(variant, rows):
    head, outputs, _ = case(variant, (rows,))
    loss = head.loss(outputs, torch.full((rows,), -100))
    loss.backward()
    assert loss == 0
    assert (outputs.grad == 0).all()


def test_reduction(variant):
    head, outputs, target = case(variant, (3, 4))
    if variant[0] == "kappa":
        with pytest.raises(RungError, match="not a sum over rows"):
            head.loss(outputs, target, reduction="sum")
        return
    rows = head.loss(outputs, target, reduction="none")
    terms = (target + 1).clamp(max=4).sum() if variant[0] == "corn" else 12
    assert rows.shape == (3, 4)
    torch.testing.assert_close(head.loss(outputs, target, reduction="sum"), rows.sum())
    torch.testing.assert_close(head.loss(outputs, target), rows.sum() / terms)


@pytest.mark.parametrize("label", [5, 99, -1, 1.5, float("nan")])
def test_a_label_off_the_scale_is_refused(variant, label):
    head, outputs, _ = case(variant, (2,))
    with pytest.raises(RungError, match=r"row 1.*0\.\.4"):
        head.loss(outputs, torch.tensor([0, label]))


def test_wrong_shapes_are_refused(variant):
    head, outputs, target = case(variant)
    with pytest.raises(RungError, match="target has shape"):
        head.loss(outputs, target[:1])
    with pytest.raises(RungError, match="shape"):
        head.loss(torch.zeros(12, 9), target)
    with pytest.raises(RungError, match="class_weight"):
        head.loss(outputs, target, class_weight=[1, 2])
    with pytest.raises(RungError, match="negative"):
        head.loss(outputs, target, sample_weight=-torch.ones(12))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("classes", [2, 3, 17, 100])
@pytest.mark.parametrize("rows", [1, 9])
def test_finite_at_extreme_outputs(variant, dtype, classes, rows):
    head, outputs, target = case(variant, (rows,), classes, dtype)
    for signs in (
        torch.randn(outputs.shape).sign(),
        torch.ones(outputs.shape),
        -torch.ones(outputs.shape),
    ):
        extreme = (1e4 * signs).to(dtype).requires_grad_()
        loss = head.loss(extreme, target)
        loss.backward()
        assert loss.isfinite()
        assert extreme.grad.isfinite().all()
        torch.testing.assert_close(head.probs(extreme).sum(-1), torch.ones(rows))


def test_corn_in_half_precision_on_a_large_batch():
    head, outputs, target = case(("corn", {}), (2048,), 100, torch.float16)
    torch.testing.assert_close(head.loss(outputs, target), head.loss(outputs.float(), target))


def test_autocast_does_not_touch_the_loss(variant):
    head, outputs, target = case(variant, dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = head.loss(outputs, target)
    torch.testing.assert_close(mixed, head.loss(outputs, target))


def test_compiles_as_one_graph(variant):
    torch.compiler.reset()
    head, _, target = case(variant, dtype=torch.float32)
    features, weight = torch.randn(12, 4), torch.rand(12)

    def step(features, target):
        outputs = head(features)
        return head.loss(outputs, target, sample_weight=weight), head.probs(outputs)

    compiled = torch.compile(step, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(features, target), step(features, target))
    with pytest.raises(RuntimeError, match="off the scale"):
        compiled(features, target + 5)


def test_a_step_never_reads_a_value_back_from_the_device(variant):
    # A meta tensor has no values, so any read, which would wait for a GPU, raises.
    head = rung.methods.create(variant[0], 4, 5, **variant[1]).to("meta")
    target = torch.zeros(6, dtype=torch.long, device="meta")
    loss = head.loss(head(torch.zeros(6, 4, device="meta")), target, class_weight=[1, 2, 1, 1, 1])
    loss.backward()
    assert loss.shape == ()


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        self.calls.append((operation.__name__.split(".")[0], arguments, keywords or {}))
        return operation(*arguments, **keywords or {})


def test_a_step_asks_nothing_that_an_apple_gpu_lacks(variant, monkeypatch):
    head, _, target = case(variant, dtype=torch.float32)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    monkeypatch.setattr(torch.Tensor, "is_mps", True)
    with Recorder() as step:
        outputs = head(torch.randn(12, 4))
        head.loss(outputs, target, class_weight=[1, 2, 1, 1, 1]).backward()
        head.probs(outputs)
    assert not {name for name, _, _ in step.calls} & {"_assert_async", "special_log_ndtr"}
    assert torch.float64 not in [keywords.get("dtype") for _, _, keywords in step.calls]
    with Recorder() as start:
        head.start_from(torch.arange(5))
    copied = [given[1] for name, given, _ in start.calls if name in ("copy_", "fill_")]
    assert {each.dtype for each in copied} == {torch.float32}


def test_only_cuda_is_sent_a_temporary_without_waiting(variant):
    head = rung.methods.create(variant[0], 4, 5, **variant[1]).to("meta")
    outputs, target = head(torch.zeros(6, 4, device="meta")), torch.zeros(6, device="meta").long()
    with Recorder() as step:
        head.loss(outputs, target, class_weight=[1, 2, 1, 1, 1], sample_weight=torch.ones(6))
    sent = [keywords for name, _, keywords in step.calls if name == "_to_copy"]
    assert sent
    assert not any(each.get("non_blocking") for each in sent)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs an Apple GPU")
def test_a_step_on_an_apple_gpu_matches_the_cpu(variant):
    head, _, target = case(variant, dtype=torch.float32)
    features, losses = torch.randn(12, 4), []
    for device in ("cpu", "mps"):
        head.to(device).start_from(target.bincount(minlength=5).to(device))
        loss = head.loss(head(features.to(device)), target.to(device), class_weight=[1, 2, 1, 1, 1])
        loss.backward()
        losses.append(loss.item())
    assert losses[1] == pytest.approx(losses[0], rel=1e-3)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_step_on_a_gpu_matches_the_cpu_without_waiting(variant):
    head, outputs, target = case(variant, dtype=torch.float32)
    expected = head.loss(outputs, target)
    head, outputs, target = head.cuda(), outputs.cuda(), target.cuda()
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = head.loss(outputs, target)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(loss.cpu(), expected, atol=1e-4, rtol=1e-4)


def test_learns_an_ordered_signal(variant):
    head = rung.methods.create(variant[0], 1, 5, **variant[1])
    target = torch.arange(200) % 5
    features = (target - 2 + 0.1 * torch.randn(200))[:, None]
    # From even odds, since kappa has local minima in which a level is never predicted.
    torch.nn.init.zeros_(head.linear.weight)
    torch.nn.init.zeros_(head.linear.bias)
    head.start_from(torch.bincount(target))
    optimizer = torch.optim.Adam(head.parameters(), lr=0.03)
    for _ in range(400):
        optimizer.zero_grad()
        head.loss(head(features), target).backward()
        optimizer.step()
    assert (head.predict(head(features)) - target).abs().float().mean() < 0.45


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("corm", {}, "Did you mean 'corn'"),
        ("exp-mse", {"lamb": 1}, "Did you mean 'lam'"),
        ("exp-mse", {"lam": -1}, "0 or more"),
        ("exp-mse", {"normalize": "no"}, "true or false"),
        ("slace", {"counts": [1, 2]}, "Give 5 values"),
        ("triangular", {"alpha": 0.3}, "from 0 to 0.2"),
        ("binomial", {"eta": "x"}, "from 0 to 1"),
        ("clm", {"link": "logti"}, "Did you mean 'logit'"),
        ("cost-sensitive", {"costs": [[0, 1]]}, "5 rows of 5"),
    ],
)
def test_bad_options_are_named(name, options, message):
    with pytest.raises(RungError, match=message):
        rung.methods.create(name, 4, 5, **options)


def test_usual_slips_get_a_remedy():
    head, target = rung.methods.create("corn", 1, 3), torch.tensor([0, 1, 2, 2])
    for slip, remedy in (
        (lambda: head.start_from(target), "bincount"),
        (lambda: head.loss(torch.zeros(4, 2), target, weight=torch.ones(3)), "class_weight"),
        (lambda: head.loss(torch.zeros(4, 2), target.tolist()), "Give a tensor"),
    ):
        with pytest.raises(rung.RungError, match=remedy):
            slip()


@pytest.mark.parametrize("name", ["sord", "corn"])
def test_a_name_of_rungs_own_cannot_be_taken(name):
    with pytest.raises(RungError, match="is taken"):
        rung.methods.register(name)(type("Own", (rung.methods.lookup("ce"),), {}))


@pytest.mark.parametrize(
    "name", [name for name in rung.methods.functional.__all__ if name.endswith("_loss")]
)
def test_every_loss_is_documented(name):
    loss = getattr(rung.methods.functional, name)
    arguments = [f"{each}:" for each in inspect.signature(loss).parameters]
    for part in ("loss = ", "shape (", "Returns:", "Reference:", *arguments):
        assert part in loss.__doc__
