"""Finds other sizes for which an `ok` claims to hold."""

import math
import re

from .syntax import Block

MOST_RANKS = 24
MOST_ELEMENTS = 30_000


def holds(condition, sizes):
    left, relation, right = re.fullmatch(r"(.*) (divides|=|>=|<=|>|<) (.*)", condition).groups()
    code = {"divides": f"({right}) % ({left}) == 0", "=": f"{left} == {right}"}.get(relation, condition)
    return eval(code, {}, sizes)


def candidate(rng, block, free, conditions):
    pinned = dict(match.groups() for text in conditions if (match := re.fullmatch(r"(\w+) = (\d+)", text)))
    pinned["microbatches"] = 1
    sizes = {name: int(pinned.get(name, rng.randint(2, 5))) for name in [*block.mesh, *block.serial]}
    for name in free:
        divisors = [
            text.partition(" divides ")[0] for text in conditions if text.endswith(f" divides {name}")
        ]
        known = [
            eval(text, {}, sizes) for text in divisors if set(re.findall(r"[a-z]\w*", text)) <= set(sizes)
        ]
        least = math.lcm(*known)
        sizes[name] = int(
            pinned.get(name, least * rng.choice([1, 2, 3, 5] if least > 1 else [2, 3, 4, 5, 7]))
        )
    return sizes


def other_sizes(rng, text, free, conditions):
    """Random ones that meet the conditions and are cheap to run, or None."""
    block = Block(text)
    for _ in range(30):
        sizes = candidate(rng, block, free, conditions)
        every = {name: int(size) for name, size in Block(text, sizes).sizes.items()}
        largest = math.prod(sorted(every[name] for name in [*free, "s"] if name in every)[-4:])
        cheap = largest <= MOST_ELEMENTS and math.prod(map(sizes.get, block.mesh)) <= MOST_RANKS
        if cheap and all(holds(condition, every) for condition in conditions):
            return sizes
    return None
