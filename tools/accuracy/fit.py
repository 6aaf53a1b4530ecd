"""Fits a GPU's few constants to the step times of its rows, by Gauss-Newton on logarithms."""

import math
from collections.abc import Callable

from runs import Json

Vector = list[float]
Errors = Callable[[Json], Vector]

# Each GPU's fitted constants, with the value that is expected of such hardware. The rest are not fitted.
PRIORS = {
    "A100": {"matmul_efficiency": 0.9, "memory_efficiency": 0.8, "speed_spread": 0.03},
    "H100": {
        "matmul_efficiency": 0.75,
        "fp8_efficiency": 0.7,
        "attention_efficiency": 0.65,
        "launch_us": 30,
        "overlap_cost": 0.3,
    },
    "B200": {
        "matmul_efficiency": 0.58,
        "attention_efficiency": 0.58,
        "memory_efficiency": 0.75,
        "launch_us": 20,
        "latency_us": 20,
    },
}
# To stray from a prior by a third costs as much as an error of 3% in one row.
PULL = 0.1
NUDGE = 0.03


def dot(a: Vector, b: Vector) -> float:
    return sum(x * y for x, y in zip(a, b, strict=True))


def least_squares(rows: list[Vector], targets: Vector) -> Vector:
    """By Gauss-Seidel on the normal equations, which the priors keep well conditioned."""
    columns = [list(column) for column in zip(*rows, strict=True)]
    gram = [[dot(a, b) for b in columns] for a in columns]
    right = [dot(column, targets) for column in columns]
    solution = [0.0] * len(columns)
    for _ in range(500):
        for i, line in enumerate(gram):
            solution[i] += (right[i] - dot(line, solution)) / line[i]
    return solution


def linearised(gpu: Json, errors: Errors) -> tuple[list[Vector], Vector]:
    """How each row's error, and then each distance from a prior, follows the constants; and those now."""
    priors = PRIORS[gpu["name"]]
    now = [math.log1p(error) for error in errors(gpu)]
    columns = []
    for key in priors:
        moved = errors(gpu | {key: gpu[key] * math.exp(-NUDGE)})
        slopes = [(before - math.log1p(after)) / NUDGE for before, after in zip(now, moved, strict=True)]
        columns.append(slopes + [PULL * (other == key) for other in priors])
    strays = [PULL * math.log(gpu[key] / prior) for key, prior in priors.items()]
    return [list(row) for row in zip(*columns, strict=True)], now + strays


def held_out(slopes: list[Vector], residuals: Vector, groups: list[str]) -> Vector:
    """Each row's error under constants that are fitted without its group, to first order."""
    errors = []
    for row, group in enumerate(groups):
        kept = [i for i in range(len(residuals)) if i >= len(groups) or groups[i] != group]
        step = least_squares([slopes[i] for i in kept], [-residuals[i] for i in kept])
        errors.append(abs(math.expm1(residuals[row] + dot(slopes[row], step))))
    return errors


def fitted(gpu: Json, errors: Errors, groups: list[str], rounds: int = 3) -> Json:
    """The error band is that of rows which the fit has not seen."""
    for _ in range(rounds):
        slopes, residuals = linearised(gpu, errors)
        step = least_squares(slopes, [-residual for residual in residuals])
        for key, change in zip(PRIORS[gpu["name"]], step, strict=True):
            value = float(f"{gpu[key] * math.exp(change):.3g}")
            gpu = gpu | {key: value if key.endswith("_us") else min(value, 1.0)}
    unseen = held_out(slopes, residuals, groups)
    mean = sum(unseen) / len(unseen)
    return gpu | {"mean_error": round(mean, 3), "worst_error": math.ceil(100 * max(unseen)) / 100}
