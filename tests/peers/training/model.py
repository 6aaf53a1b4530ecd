"""One rank's part of a small language model, cut by hand as Megatron cuts it."""

import zlib

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.checkpoint import checkpoint

VOCABULARY, WIDTH, SEQUENCE = 12, 8, 4


class Mesh:
    """This rank's index and group on each axis."""

    def __init__(self, recipe):
        grid = torch.arange(recipe.size).view(recipe.pp, recipe.dp, recipe.tp)
        self.index, self.group = {}, {}
        for dimension, axis in enumerate(("pp", "dp", "tp")):
            for ranks in grid.movedim(dimension, -1).flatten(0, 1).tolist():
                group = dist.new_group(ranks)
                if dist.get_rank() in ranks:
                    self.index[axis], self.group[axis] = ranks.index(dist.get_rank()), group

    def same(self, x):
        return x.clone()

    def sum(self, x):
        dist.all_reduce(total := x.contiguous().clone(), group=self.group["tp"])
        return total

    def slice(self, x):
        return x.chunk(self.group["tp"].size())[self.index["tp"]].clone()

    def gather(self, x, order=list):
        parts = [x.new_empty(x.shape) for _ in range(self.group["tp"].size())]
        dist.all_gather(parts, x.contiguous(), group=self.group["tp"])
        return torch.cat(list(order(parts)))

    def sum_and_slice(self, x):
        return self.slice(self.sum(x))


class Mapping(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, forward, backward):
        ctx.map_back = backward
        return forward(x)

    @staticmethod
    def backward(ctx, grad):
        return ctx.map_back(grad), None, None


class Layer(nn.Module):
    def __init__(self, recipe, mesh, number):
        super().__init__()
        self.recipe, self.mesh, self.activation = recipe, mesh, getattr(nn.functional, recipe.layers[number])
        self.slip = recipe.slip if number == recipe.layer else None
        self.norm = getattr(nn, recipe.norm)(WIDTH)
        self.up = nn.Linear(WIDTH, 2 * WIDTH // recipe.tp)
        self.down = nn.Linear(2 * WIDTH // recipe.tp, WIDTH)

    def mappings(self):
        """The forward and the backward on the way into the shards, and on the way out."""
        mesh, cuts = self.mesh, self.recipe.sequence_parallel
        spread, join = (mesh.gather, mesh.sum_and_slice) if cuts else (mesh.same, mesh.sum)
        into, out = [spread, join], [join, spread]
        if self.slip == "an input's gradient is not summed":
            into[1] = mesh.slice if cuts else mesh.same
        if self.slip == "an output's gradient is summed":
            out[1] = lambda grad: mesh.sum(spread(grad))
        if self.slip == "gathered in reverse":
            into[0] = lambda x: mesh.gather(x, reversed)
        return into, out

    def forward(self, x):
        into, out = self.mappings()
        y = self.norm(x.detach() if self.slip == "a branch is detached" else x)
        y = self.activation(self.up(Mapping.apply(y, *into))).cumsum(0)
        if self.slip == "a bias is added on every shard":
            return x + Mapping.apply(self.down(y), *out)
        return x + Mapping.apply(y @ self.down.weight.T, *out) + self.down.bias


class Stage(nn.Module):
    def __init__(self, recipe, mesh):
        super().__init__()
        self.recipe, self.mesh = recipe, mesh
        stage, depth = mesh.index["pp"], len(recipe.layers) // recipe.pp
        self.is_first, self.is_last = stage == 0, stage == recipe.pp - 1
        numbers = range(stage * depth, (stage + 1) * depth)
        self.layers = nn.ModuleDict({str(number): Layer(recipe, mesh, number) for number in numbers})
        if self.is_first or recipe.tied:
            self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        if self.is_last and not recipe.tied:
            self.head = nn.Embedding(VOCABULARY, WIDTH)
        for name, parameter in self.named_parameters():
            if parameter.dim() > 1 or not recipe.constant_init:
                parameter.data.copy_(self.drawn(name, parameter.shape))
            elif name.endswith("bias"):
                parameter.data.zero_()

    @staticmethod
    def cut_along(name):
        return 0 if ".up." in name else 1 if name.endswith("down.weight") else None

    def drawn(self, name, shape):
        recipe, dimension = self.recipe, self.cut_along(name)
        seed = recipe.seed + zlib.crc32(name.encode())
        if recipe.slip == "copies start apart" and name.startswith(f"layers.{recipe.layer}."):
            seed += self.mesh.index["dp"]
        sizes = [size * (recipe.tp if index == dimension else 1) for index, size in enumerate(shape)]
        whole = 0.4 * torch.randn(sizes, generator=torch.Generator().manual_seed(seed))
        return whole if dimension is None else whole.chunk(recipe.tp, dimension)[self.mesh.index["tp"]]

    def forward(self, x):
        mesh, cuts = self.mesh, self.recipe.sequence_parallel
        if self.is_first:
            x = Mapping.apply(self.embedding(x), mesh.slice, mesh.gather) if cuts else self.embedding(x)
        for layer in self.layers.values():
            x = checkpoint(layer, x, use_reentrant=False) if self.recipe.recompute else layer(x)
        if not self.is_last:
            return x
        x = Mapping.apply(x, mesh.gather, mesh.slice) if cuts else x
        return x @ (self.embedding if self.recipe.tied else self.head).weight.T
