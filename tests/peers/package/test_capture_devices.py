"""A captured tensor has the device that the code meant. `# here` marks the line of the first finding."""

import pytest

SOUND = {
    "queries": """
        assert x.is_cuda and x.device == torch.device("cuda", rank) and not x.cpu().is_cuda
        assert torch.accelerator.current_accelerator().type == "cuda" and torch.cuda.device_count() == 2
        assert torch.cuda.get_device_properties(rank).total_memory > 0
    """,
    "a device that is handed on": "x + torch.ones(4, device=x.device) + torch.ones(4).to(x) + x.new_ones(4)",
    "a scalar and an index from the host": "x * torch.tensor(2.0) + x[torch.tensor([0, 1, 2, 3])]",
    "a default device": "with torch.device('cuda'): x @ torch.nn.Linear(4, 4).weight",
    "a module from meta": "torch.nn.Linear(4, 4, device='meta').to_empty(device='cuda')(x)",
    "the host on gloo": "dist.all_reduce(torch.ones(2), group=gloo())",
    "a split group": "dist.all_reduce(x, group=dist.split_group(split_ranks=[[0], [1]])); assert x[0] == 1",
    "a loader's thread that pins": """
        batches = []
        thread = threading.Thread(target=lambda: batches.append(torch.ones(4).pin_memory()))
        thread.start(); thread.join()
        assert batches[0].is_pinned() and (x + batches[0].cuda(non_blocking=True)).is_cuda
    """,
    "a pinned buffer that is refilled after its copy": """
        pinned, done = torch.zeros(4, pin_memory=True), torch.cuda.Event()
        for step in range(2):
            done.synchronize()
            pinned.fill_(step)
            x.copy_(pinned, non_blocking=True)
            done.record()
    """,
}

FAULTY = {
    "a module on the host": ("device", "torch.nn.Linear(4, 4)(x)  # here"),
    "an index on the GPU": ("device", "torch.ones(4)[x.long()]  # here"),
    "another GPU": ("device", "x + torch.ones(4, device='cuda:0')  # here"),
    "the host on NCCL": ("device", "dist.all_reduce(torch.ones(2))  # here"),
    "a pinned buffer that is refilled under its copy": (
        "race",
        """
        pinned = torch.zeros(4).pin_memory()
        for step in range(3):
            pinned.fill_(step)  # here
            x.copy_(pinned, non_blocking=True)
        """,
    ),
    "a read of a queued copy": ("missing-wait", "copy = x.to('cpu', non_blocking=True)\ncopy.sum()  # here"),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_uses_pass(capture, name):
    assert capture(SOUND[name]) == (0, [])


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_found_once_at_its_line(capture, name):
    rule, text = FAULTY[name]
    assert capture(text) == (1, [rule])
