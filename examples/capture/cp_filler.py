"""Goes wrong in backward on two ranks, unless it is given --fixed."""

import sys

import torch
import torch.distributed as dist


class Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx, part):
        dist.all_reduce(total := part.clone())
        return total

    backward = forward


dist.init_process_group("gloo")
logits = torch.randn(4, 16, requires_grad=True)
response = logits[1:3] if dist.get_rank() == 1 else logits[:0]  # Rank 0 holds only the prompt.


def or_filler(part):
    return (
        part if len(part) else torch.zeros(2, requires_grad=part.requires_grad or "--fixed" not in sys.argv)
    )


log_probs = Sum.apply(or_filler(response.log_softmax(-1)[:, 0]))
entropy = Sum.apply(or_filler(response.detach().logsumexp(-1)))
(0 * entropy.sum() + 0 * logits.sum() - log_probs.sum()).backward()
dist.barrier()
