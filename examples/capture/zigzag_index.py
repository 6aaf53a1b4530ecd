"""Context parallelism with an index that is on another device than the batch, unless it is given --fixed."""

import sys

import torch
import torch.distributed as dist


def own_tokens(tokens, rank, size):
    """Rank r keeps chunks r and 2 * size - 1 - r, which evens out the work of causal attention."""
    index = torch.tensor([rank, 2 * size - 1 - rank])
    index = index.to(tokens.device) if "--fixed" in sys.argv else index.cuda()
    return tokens.view(2 * size, -1).index_select(0, index).flatten()


dist.init_process_group("nccl")
torch.cuda.set_device(dist.get_rank())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Embedding(32, 32).cuda())
optimizer = torch.optim.AdamW(model.parameters())
for tokens in torch.randint(32, (100, 16), generator=torch.Generator().manual_seed(0)):
    own = own_tokens(tokens, dist.get_rank(), dist.get_world_size()).cuda()  # The batch is cut on the host.
    torch.nn.functional.cross_entropy(model(own), own).backward()
    optimizer.step()
    optimizer.zero_grad()
