"""How the scripts of the capture tests begin."""

START = """\
import math, sys, threading, time, torch, torch.distributed as dist
torch.set_default_dtype(torch.float32)  # Other tests in this process change it.
dist.init_process_group("nccl")
rank = dist.get_rank()
peer = 1 - rank
torch.cuda.set_device(rank)
x, y = torch.ones(4, device="cuda"), torch.empty(4).cuda()
gloo = lambda: dist.new_group(backend="gloo")
"""
