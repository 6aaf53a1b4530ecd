"""Combined 1F1B on two ranks, which asserts something of the wrong half of a step, unless given --fixed."""

import sys

import torch
import torch.distributed as dist

MICROBATCHES, LAST_STAGE = 4, 3

dist.init_process_group("nccl")
rank = dist.get_rank()
peer = 1 - rank
torch.cuda.set_device(rank)
torch.manual_seed(rank)
chunks = torch.nn.ModuleList(torch.nn.Linear(8, 8) for _ in range(2)).cuda()
optimizer = torch.optim.AdamW(chunks.parameters())


def stages_at(rank, tick):
    """The stage of a rank's forward at a tick, and that of its backward. Either may be None."""
    forward, backward = tick - rank, tick + rank - 5
    return (
        rank + 2 * (forward // 2 % 2) if 0 <= forward < 2 * MICROBATCHES else None,
        rank + 2 - 2 * (backward // 2 % 2) if 0 <= backward < 2 * MICROBATCHES else None,
    )


def exchange(tick, output, input_grad):
    """Returns the activation and the gradient that the peer has just computed, or None for each."""
    forward, backward = stages_at(peer, tick)
    expected = forward not in (None, LAST_STAGE), backward not in (None, 0)
    received = [torch.empty(2, 8, device="cuda") if each else None for each in expected]
    ops = [dist.P2POp(dist.isend, each.detach(), peer) for each in (output, input_grad) if each is not None]
    ops += [dist.P2POp(dist.irecv, each, peer) for each in received if each is not None]
    for work in dist.batch_isend_irecv(ops) if ops else ():
        work.wait()
    return received


def train_step():
    held = [[], []]  # For each chunk, the inputs and outputs that wait for their backward.
    input_tensor = output_tensor_grad = None
    for tick in range(2 * MICROBATCHES + 5):
        forward, backward = stages_at(rank, tick)
        output = b_input_tensor = input_tensor_grad = None
        if forward is not None:
            x = torch.randn(2, 8, device="cuda") if forward == 0 else input_tensor.requires_grad_()
            output = chunks[forward // 2](x).tanh()
            held[forward // 2].append((input_tensor, output.mean() if forward == LAST_STAGE else output))
        if backward is not None:
            b_input_tensor, b_output_tensor = held[backward // 2].pop(0)
            b_output_tensor.backward(output_tensor_grad)
            input_tensor_grad = None if backward == 0 else b_input_tensor.grad
            if (b_input_tensor if "--fixed" in sys.argv else input_tensor) is not None:
                assert input_tensor_grad is not None
        sent = None if forward == LAST_STAGE else output
        input_tensor, output_tensor_grad = exchange(tick, sent, input_tensor_grad)


dist.barrier()
for _ in range(10_000):
    train_step()
    optimizer.step()
    optimizer.zero_grad()
