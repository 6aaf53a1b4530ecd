"""Runs a recipe on real gloo ranks, and holds their gradients against those of one rank."""

import datetime
import multiprocessing
import os
import tempfile
from typing import NamedTuple

import torch
import torch.distributed as dist

from .loop import Trainer
from .model import Stage

TOLERANCE = 1e-3


class Truth(NamedTuple):
    is_right: bool
    has_right_loss: bool
    is_one_factor_off: bool  # Every gradient is the same multiple of the right one, which may be 1.


def _run_rank(recipe, rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    timeout = datetime.timedelta(seconds=60)
    dist.init_process_group("gloo", f"file://{folder}/store", timeout, recipe.size, rank)
    trainer = Trainer(recipe)
    trainer.compute_gradients(0)
    loss = trainer.compute_gradients(1)
    gradients = {name: parameter.grad for name, parameter in trainer.parameters.items()}
    torch.save((loss, trainer.norm, trainer.mesh.index["tp"], gradients), f"{folder}/{rank}")
    dist.barrier()


def _run(recipe):
    """Each rank's loss, norm, tp index and gradients, for the second batch."""
    with tempfile.TemporaryDirectory() as folder:
        fork = multiprocessing.get_context("fork")
        ranks = [fork.Process(target=_run_rank, args=(recipe, rank, folder)) for rank in range(recipe.size)]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
        return [torch.load(f"{folder}/{rank}") for rank in range(recipe.size)]


def truth_of(recipe):
    ((serial_loss, serial_norm, _, serial),), ranks = _run(recipe.serial()), _run(recipe)
    pairs = []
    for *_, index, gradients in ranks:
        for name, gradient in gradients.items():
            dimension = Stage.cut_along(name)
            right = serial[name] if dimension is None else serial[name].chunk(recipe.tp, dimension)[index]
            pairs.append((gradient.flatten(), right.flatten()))

    def are_all(factor):
        return all(
            (ours - factor * right).norm() <= TOLERANCE * factor * right.norm() for ours, right in pairs
        )

    loss = sum(loss for loss, *_ in ranks) / (recipe.dp * recipe.tp)
    factor = pairs[0][0].norm() / pairs[0][1].norm()
    # Clipping hides a wrong scale only while the norm is large.
    has_right_norm = all(abs(norm / serial_norm - 1) < TOLERANCE for _, norm, *_ in ranks)
    return Truth(are_all(1) and has_right_norm, abs(loss / serial_loss - 1) < 1e-5, are_all(factor))
