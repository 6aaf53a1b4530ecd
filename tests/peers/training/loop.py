"""Trains one rank of a recipe."""

import torch
import torch.distributed as dist

from .model import SEQUENCE, VOCABULARY, WIDTH, Mesh, Stage

BATCH = 24


class Trainer:
    def __init__(self, recipe):
        self.recipe, self.slip, self.mesh = recipe, recipe.slip, Mesh(recipe)
        self.model = Stage(recipe, self.mesh)
        self.parameters = dict(self.model.named_parameters())
        self.held = {
            name: parameter.detach().clone() if recipe.master_weights else parameter
            for name, parameter in self.parameters.items()
        }
        self.optimizer = getattr(torch.optim, recipe.optimizer)(self.held.values(), lr=1e-3)
        self.first_gradient = None
        self.norm = 1  # What the gradients were last clipped from.

    def is_slip(self, slip, name, ending):
        return self.slip == slip and name == f"layers.{self.recipe.layer}.{ending}"

    def microbatch(self, tokens):
        """Returns its part of the loss."""
        recipe, model, pipeline = self.recipe, self.model, self.mesh.group["pp"]
        x = tokens[:-1]
        if not model.is_first:
            x = torch.empty(SEQUENCE // (recipe.tp if recipe.sequence_parallel else 1), x.shape[1], WIDTH)
            dist.recv(x, group=pipeline, group_src=0)
            x.requires_grad_()
        y = model(x)
        if not model.is_last:
            dist.send(y.detach().contiguous(), group=pipeline, group_dst=1)
            dist.recv(gradient := torch.empty(y.shape), group=pipeline, group_src=1)
            if self.slip != "a stage uses the first gradient again" or self.first_gradient is None:
                self.first_gradient = gradient
            y.backward(self.first_gradient)
            return 0
        loss = torch.nn.functional.cross_entropy(y.flatten(0, 1), tokens[1:].flatten())
        (loss if self.slip == "the loss is not divided" else loss / recipe.microbatches).backward()
        if not model.is_first:
            dist.send(x.grad.contiguous(), group=pipeline, group_dst=0)
        return loss.item() / recipe.microbatches

    def average(self):
        group, named = self.mesh.group["dp"], self.parameters.items()
        grads = [
            p.grad for name, p in named if not self.is_slip("a parameter is not averaged", name, "up.bias")
        ]
        buckets = [torch.cat([grad.flatten() for grad in grads])] if self.recipe.flat_bucket else grads
        for bucket in buckets:
            dist.all_reduce(bucket, group=group)
            bucket /= 1 if self.slip == "a sum for a mean" else group.size()
        if self.recipe.flat_bucket:
            for grad, part in zip(grads, buckets[0].split([grad.numel() for grad in grads]), strict=True):
                grad.copy_(part.view_as(grad))

    def finalize(self):
        recipe, group = self.recipe, self.mesh.group
        for name, parameter in self.parameters.items():
            is_partial = recipe.sequence_parallel and (".norm." in name or name.endswith("down.bias"))
            if is_partial != self.is_slip("a norm's sum is the wrong way round", name, "norm.weight"):
                dist.all_reduce(parameter.grad, group=group["tp"])
            if self.is_slip("a parameter is summed again", name, "down.weight"):
                dist.all_reduce(parameter.grad, group=group["dp"])
        if recipe.tied and self.slip != "tied copies are not summed":
            dist.all_reduce(self.model.embedding.weight.grad, group=group["pp"])

    def clip(self):
        squares, index = torch.zeros(1), self.mesh.index
        for name, parameter in self.parameters.items():
            is_copy = Stage.cut_along(name) is None and index["tp"] > 0
            is_tied_copy = name == "embedding.weight" and index["pp"] > 0
            if not is_tied_copy and (not is_copy or self.slip == "copies count twice in the norm"):
                squares += parameter.grad.square().sum()
        for axis in ("tp", "pp") if self.slip != "clipped by a local norm" else ():
            dist.all_reduce(squares, group=self.mesh.group[axis])
        self.norm = squares.sqrt()
        for parameter in self.parameters.values():
            parameter.grad *= (self.recipe.clip / self.norm).clamp(max=1)

    def compute_gradients(self, step):
        """Returns the loss."""
        recipe, generator = self.recipe, torch.Generator().manual_seed(step)
        batch = torch.randint(VOCABULARY, (SEQUENCE + 1, BATCH), generator=generator)
        own = batch.chunk(recipe.dp, 1)[
            self.mesh.index["dp"] * (self.slip != "every copy reads the same data")
        ]
        last = recipe.microbatches - 1 - (self.slip == "averaged before the last microbatch")
        loss = 0
        for number, tokens in enumerate(own.chunk(recipe.microbatches, 1)):
            if (number == 0 and self.slip != "never zeroed") or self.slip == "zeroed for each microbatch":
                self.model.zero_grad()
            loss += self.microbatch(tokens)
            for parameter in self.parameters.values():
                parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            if number == last:
                self.average()
        self.finalize()
        if recipe.clip:
            self.clip()
        return loss

    def update(self):
        masters = self.held.items() if self.recipe.master_weights else ()
        for name, master in masters:
            master.grad = self.parameters[name].grad.clone()
        self.optimizer.step()
        for name, master in masters:
            self.parameters[name].data.copy_(master)


def train(recipe):
    dist.init_process_group("gloo")
    trainer = Trainer(recipe)
    for step in range(1000):
        trainer.compute_gradients(step)
        trainer.update()
