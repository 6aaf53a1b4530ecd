"""Tensor parallelism with a norm whose gradient is summed once too often, unless it is given --fixed."""

import sys

import torch
import torch.distributed as dist
from torch import nn


class CopyToShards(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        dist.all_reduce(total := grad.clone())
        return total


class SumOfShards(torch.autograd.Function):
    @staticmethod
    def forward(ctx, part):
        dist.all_reduce(total := part.clone())
        return total

    @staticmethod
    def backward(ctx, grad):
        return grad


class Block(nn.Module):
    """It sees the whole sequence, so the gradient of its norm is complete on every rank."""

    def __init__(self, width):
        super().__init__()
        self.norm = nn.RMSNorm(16)
        self.norm.weight.sequence_parallel = "--fixed" not in sys.argv
        self.up, self.down = nn.Linear(16, width), nn.Linear(width, 16, bias=False)

    def forward(self, x):
        return x + SumOfShards.apply(self.down(self.up(CopyToShards.apply(self.norm(x))).relu()))


dist.init_process_group("nccl")
torch.cuda.set_device(dist.get_rank())
torch.manual_seed(dist.get_rank())
model = Block(64 // dist.get_world_size()).cuda()
optimizer = torch.optim.AdamW(model.parameters())
for step in range(10_000):
    batch = torch.randn(8, 16, generator=torch.Generator().manual_seed(step)).cuda()
    model(batch).square().mean().backward()
    for parameter in model.parameters():
        if getattr(parameter, "sequence_parallel", False):
            dist.all_reduce(parameter.grad)
    optimizer.step()
    optimizer.zero_grad()
