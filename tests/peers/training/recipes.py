"""Draws a model, a layout, a way to train, and a slip that fits them."""

import random
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Recipe:
    seed: int
    dp: int
    tp: int
    pp: int
    microbatches: int
    layers: tuple[str, ...]  # The activation of each.
    norm: str
    optimizer: str
    sequence_parallel: bool
    tied: bool
    constant_init: bool  # Norms start as ones, and biases as zeros.
    recompute: bool
    master_weights: bool
    flat_bucket: bool
    clip: float | None
    slip: str | None = None
    layer: int = 0  # The layer that the slip is in, if it is in one.

    @property
    def size(self):
        return self.dp * self.tp * self.pp

    def serial(self):
        return replace(self, dp=1, tp=1, pp=1, microbatches=1, sequence_parallel=False, slip=None)


# Each slip, and the recipes that have the code for it.
SLIPS = {
    "a parameter is not averaged": lambda r: r.dp > 1,
    "a parameter is summed again": lambda r: r.dp > 1,
    "a sum for a mean": lambda r: r.dp > 1,
    "averaged before the last microbatch": lambda r: r.dp > 1 and r.microbatches > 1,
    "copies start apart": lambda r: r.dp > 1,
    "every copy reads the same data": lambda r: r.dp > 1,
    "an input's gradient is not summed": lambda r: r.tp > 1,
    "an output's gradient is summed": lambda r: r.tp > 1,
    "a bias is added on every shard": lambda r: r.tp > 1,
    "a norm's sum is the wrong way round": lambda r: r.tp > 1,
    "gathered in reverse": lambda r: r.sequence_parallel,
    "tied copies are not summed": lambda r: r.pp > 1 and r.tied,
    "a stage uses the first gradient again": lambda r: r.pp > 1 and r.microbatches > 1,
    "the loss is not divided": lambda r: r.microbatches > 1,
    "zeroed for each microbatch": lambda r: r.microbatches > 1,
    "clipped by a local norm": lambda r: r.clip and r.tp * r.pp > 1,
    "copies count twice in the norm": lambda r: r.clip and r.tp > 1,
    "a branch is detached": lambda r: True,
    "never zeroed": lambda r: True,
}
LAYOUTS = [(2, 1, 1), (1, 2, 1), (1, 1, 2), (2, 2, 1), (2, 1, 2), (1, 2, 2), (1, 4, 1), (3, 1, 1)]


def draw(seed):
    """Even seeds have no slip."""
    rng = random.Random(seed)
    dp, tp, pp = rng.choice(LAYOUTS)
    switches = ("tied", "constant_init", "recompute", "master_weights", "flat_bucket")
    recipe = Recipe(
        seed,
        dp,
        tp,
        pp,
        microbatches=rng.choice([1, 2, 4]),
        layers=tuple(rng.choices(["gelu", "relu", "silu", "tanh"], k=pp * rng.randint(1, 2))),
        norm=rng.choice(["LayerNorm", "RMSNorm"]),
        optimizer=rng.choice(["SGD", "AdamW", "RMSprop"]),
        sequence_parallel=tp > 1 and rng.random() < 0.5,
        clip=rng.choice([None, 0.05]),
        **{name: rng.random() < 0.5 for name in switches},
    )
    if seed % 2 == 0:
        return recipe
    slip = rng.choice([name for name, fits in SLIPS.items() if fits(recipe)])
    return replace(recipe, slip=slip, layer=rng.randrange(len(recipe.layers)))
