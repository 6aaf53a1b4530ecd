"""Capture checks what optimizers are given. `# here` marks the line of the first finding."""

import textwrap

import pytest
from scripts import START

MODEL = """
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.Tanh(), nn.Linear(8, 4)).cuda()
size = dist.get_world_size()
def batch(step):
    return torch.randn(8, 4, generator=torch.Generator().manual_seed(step)).chunk(size)[rank].cuda()
def backward(step): model(batch(step)).square().mean().backward()
def average():
    for p in model.parameters(): dist.all_reduce(p.grad, dist.ReduceOp.AVG)
"""
LOOP = """
optimizer = torch.optim.AdamW(model.parameters())
for step in range(10**9):
    optimizer.zero_grad()
{}
"""


def loop(body, before=""):
    return textwrap.dedent(before) + LOOP.format(textwrap.indent(textwrap.dedent(body), "    "))


SOUND = {
    "by hand": loop("backward(step); average(); optimizer.step()"),
    "DDP with clipping": loop(
        "backward(step); nn.utils.clip_grad_norm_(model.parameters(), 0.01); optimizer.step()",
        "model = DDP(model, device_ids=[rank])",
    ),
    "a product with out_dtype": loop(
        """
        backward(step)
        with torch.no_grad(): assert torch.mm(half, half, out_dtype=torch.float32).sum() == 8
        average(); optimizer.step()
        """,
        "half = torch.ones(2, 2, dtype=torch.bfloat16).cuda()",
    ),
    "a closure": loop("optimizer.step(lambda: backward(step))", "model = DDP(model)"),
    "dropout that is recomputed": loop(
        """
        checkpoint(model, batch(step), use_reentrant=False).sum().backward()
        average(); optimizer.step()
        """,
        "from torch.utils.checkpoint import checkpoint\nmodel.insert(2, nn.Dropout(0.5))",
    ),
    "a loss scale": loop(
        """
        with torch.autocast("cuda"): loss = model(batch(step)).float().square().mean()
        scaler.scale(loss).backward(); scaler.step(optimizer); scaler.update()
        """,
        "model, scaler = DDP(model), torch.amp.GradScaler()",
    ),
    "FSDP2 in bfloat16": loop(
        "backward(step); optimizer.step()",
        """
        from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
        mesh = dist.device_mesh.init_device_mesh("cuda", (2,))
        fully_shard(model, mesh=mesh, mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32))
        """,
    ),
    "attention on DTensors": loop(
        """
        heads = DTensor.from_local(model(batch(step)).view(1, 1, 4, 4), mesh, [Shard(1)])
        attended = nn.functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        attended.to_local().sum().backward()
        average(); optimizer.step()
        """,
        """
        from torch.distributed.tensor import DTensor, Shard
        mesh = dist.device_mesh.init_device_mesh("cuda", (2,))
        """,
    ),
    "ZeRO": """
        from torch.distributed.optim import ZeroRedundancyOptimizer
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam)
        for step in range(2): model.zero_grad(); backward(step); average(); optimizer.step()
    """,
    "one step": "optimizer = torch.optim.SGD(model.parameters()); backward(0); average(); optimizer.step()",
}

FAULTY = {
    "no reduction": ("placement", loop("backward(step); optimizer.step()  # here")),
    "copies that start apart": (
        "placement",
        loop("backward(step); average(); optimizer.step()  # here", "model[0].weight.data += rank"),
    ),
    "a second sum": (
        "grad-scale",
        loop("backward(step); average()\ndist.all_reduce(model[3].bias.grad)  # here\noptimizer.step()"),
    ),
    "no zero_grad": (
        "stale-grad",
        loop("backward(step); average(); optimizer.step()  # here").replace("optimizer.zero_grad()", ""),
    ),
    "a layer that is left empty": (
        "not-finite",
        loop("backward(step); average(); optimizer.step()  # here", "model[0].to_empty(device='cuda')"),
    ),
    "a root of zero": (
        "not-finite",
        loop("loss = (0 * model(batch(step))).sqrt().sum()  # here\nloss.backward(); optimizer.step()"),
    ),
}

UNDECIDED = {
    "a straight-through estimator": loop(
        """
        y = model(batch(step))
        y = y + (y.tanh() - y).detach()  # here
        y.square().sum().backward(); average(); optimizer.step()
        """
    ),
    "no step": "optimizer = torch.optim.SGD(model.parameters())  # here\nbackward(0)",
    "one step on copies": """
        copies = [p.detach().clone() for p in model.parameters()]
        optimizer = torch.optim.SGD(copies)
        backward(0); average()
        for copy, p in zip(copies, model.parameters()): copy.grad = p.grad
        optimizer.step()  # here
    """,
}


@pytest.fixture
def trained(answer_to):
    return lambda text, *flags, **options: answer_to(text, *flags, start=START + MODEL, **options)


def rules(answer):
    return {finding["rule"] for finding in answer["findings"]}


@pytest.mark.parametrize("name", SOUND)
def test_an_ok_says_what_it_covers(trained, name):
    answer = trained(SOUND[name])
    assert (answer["verdict"], answer["gradients"]["checked"]) == ("ok", 6)
    assert 0 < answer["gradients"]["largest_error"] < 0.06


@pytest.mark.parametrize("name", FAULTY)
def test_a_wrong_gradient_is_a_fault(trained, name):
    rule, text = FAULTY[name]
    answer = trained(text)
    assert (answer["verdict"], rules(answer)) == ("fault", {rule})


def test_a_factor_comes_with_its_parameter_and_its_call(trained):
    (finding,) = trained(FAULTY["a second sum"][1], nproc=4)["findings"]
    assert finding["factor"] == 4
    assert finding["message"] == "the gradient of 3.bias is 4 times what it should be"
    assert finding["details"][0].endswith("all_reduce(sum) adds 4 equal copies")


@pytest.mark.parametrize("name", UNDECIDED)
def test_what_may_be_meant_or_was_not_checked_is_undecided(trained, name):
    assert trained(UNDECIDED[name])["verdict"] == "undecided"


def test_a_loop_is_stopped_unless_it_is_followed_further(trained):
    text = loop("backward(step); average(); optimizer.step()\nassert step < 3  # here")
    assert trained(text.replace("# here", ""))["stopped_after"] == 2
    assert rules(trained(text, "--steps", "4")) == {"exception"}


def test_another_layout_clears_what_is_meant(trained):
    answer = trained(
        UNDECIDED["a straight-through estimator"].replace("# here", "").replace("sum()", "mean()"),
        "--against",
        "1",
    )
    assert (answer["verdict"], answer["gradients"]["compared"]) == ("ok", 6)


@pytest.mark.parametrize(
    ("body", "rule", "factor"),
    [
        ("(size * model(batch(step)).square().mean()).backward()  # here\naverage()", "wrong-loss", 2),
        ("(model(batch(step)) + rank).square().mean().backward()  # here\naverage()", "wrong-loss", None),
        (
            "backward(step); average()\nnn.utils.clip_grad_norm_(model.parameters(), 0.01 * size)  # here",
            "grad-scale",
            2,
        ),
    ],
    ids=["a loss scale", "a forward", "a clipping norm"],
)
def test_another_layout_finds_what_one_run_cannot(trained, body, rule, factor):
    text = loop(body + "\noptimizer.step()")
    assert trained(text.replace("# here", ""))["verdict"] == "ok"
    (finding,) = trained(text, "--against", "1")["findings"]
    assert (finding["rule"], finding.get("factor")) == (rule, factor and pytest.approx(factor, rel=1e-4))


def test_another_layout_does_not_hide_copies_that_start_apart(trained):
    text = loop("backward(step); average()\noptimizer.step()  # here", "model[0].weight.data += rank")
    (finding,) = trained(text, "--against", "1")["findings"]
    assert "starts with different values" in finding["message"]
