"""Fits the GPUs' few constants to the step times of all runs, and cross-validates that fit.

Constants and times are taken as logarithms. Each step is one of Gauss-Newton, in which a large error counts
by its size and not by its square, since a few runs differ in ways that their sources do not say.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from runs import Run, gpu_named, in_parallel, predict
from sized import Json

Vector = list[float]

# What is expected of each generation of hardware before any run is seen.
KEYS = ("matmul_efficiency", "fp8_efficiency", "attention_efficiency", "memory_efficiency")
KEYS_AND_TIMES = (*KEYS, "launch_us", "latency_us", "overlap_cost", "speed_spread")
EXPECTED = {
    ("A100",): (0.92, 0.8, 0.7, 0.75, 25, 20, 0.2, 0.035),
    ("H100", "H200"): (0.85, 0.78, 0.68, 0.8, 30, 20, 0.2, 0.025),
    ("B200", "B300", "GB200", "GB300"): (0.62, 0.65, 0.52, 0.75, 25, 20, 0.2, 0.025),
}
SPREADS = (0.12, 0.15, 0.15, 0.12, 0.4, 0.4, 0.4, 0.5)
# The error of a run from which on it counts by its size.
NOISE = 0.04
NUDGE = 0.05
ROUNDS = 3


@dataclass(frozen=True)
class Unknown:
    """A factor on one constant of some GPUs, which is expected to lie within `spread` of 1."""

    gpus: tuple[str, ...]
    key: str
    spread: float


UNKNOWNS = [
    *(Unknown(gpus, *pair) for gpus in EXPECTED for pair in zip(KEYS_AND_TIMES, SPREADS, strict=True)),
    # A rack has more power for each GPU, and another CPU.
    *(Unknown(("GB200", "GB300"), key, 0.1) for key in KEYS[1:]),
    Unknown(("GB200", "GB300"), "launch_us", 0.3),
    # Blackwell Ultra has more power again, and twice the rate of exponentials for attention.
    Unknown(("B300", "GB300"), "fp8_efficiency", 0.1),
    Unknown(("B300", "GB300"), "attention_efficiency", 0.2),
]


def dot(a: Vector, b: Vector) -> float:
    return sum(x * y for x, y in zip(a, b, strict=True))


def gpus_at(point: Vector) -> dict[str, Json]:
    """Every GPU's file, with the logarithm of each unknown as in `point`."""
    gpus = {}
    for names, expected in EXPECTED.items():
        for name in names:
            gpu = gpus[name] = gpu_named(name)
            for key, value in zip(KEYS_AND_TIMES, expected, strict=True):
                shift = dot(point, [name in unknown.gpus and unknown.key == key for unknown in UNKNOWNS])
                gpu[key] = min(float(f"{value * math.exp(shift):.3g}"), 1 if key in KEYS else math.inf)
    return gpus


def weights_of(runs: list[Run]) -> Vector:
    """Many runs of one model on one cluster say less than as many different ones."""
    alike = Counter((run.source, run.gpu, run.model) for run in runs)
    return [1 / math.sqrt(alike[run.source, run.gpu, run.model]) for run in runs]


def solved(matrix: list[Vector], right: Vector) -> Vector:
    """By Gauss-Jordan elimination, for a matrix that is positive definite."""
    rows = [[*row, value] for row, value in zip(matrix, right, strict=True)]
    for i in range(len(rows)):
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[a - row[i] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [row[-1] for row in rows]


class Linearised:
    """How the error of each run follows the unknowns near one point."""

    def __init__(self, runs: list[Run], point: Vector) -> None:
        self.runs, self.point = runs, point
        gpus = gpus_at(point)

        def errors(nudged: str | None) -> Vector:
            def error(run: Run) -> float:
                gpu = gpus[run.gpu] | ({nudged: gpus[run.gpu][nudged] * math.exp(-NUDGE)} if nudged else {})
                return math.log1p(run.time_error(predict(run, gpu)))

            return in_parallel(error, runs)

        self.errors = errors(None)
        nudged = {key: errors(key) for key in KEYS_AND_TIMES}
        self.slopes = [
            [
                (self.errors[i] - nudged[unknown.key][i]) / NUDGE * (run.gpu in unknown.gpus)
                for unknown in UNKNOWNS
            ]
            for i, run in enumerate(runs)
        ]

    def errors_at(self, point: Vector) -> Vector:
        step = [to - start for to, start in zip(point, self.point, strict=True)]
        return [error + dot(slopes, step) for error, slopes in zip(self.errors, self.slopes, strict=True)]

    def best(self, weights: Vector) -> Vector:
        columns = [list(column) for column in zip(*self.slopes, strict=True)]
        at_priors = self.errors_at([0.0] * len(UNKNOWNS))
        point = self.point
        for _ in range(15):
            errors = self.errors_at(point)
            trust = [w / NOISE / max(abs(error), NOISE) for w, error in zip(weights, errors, strict=True)]
            weighted = [[a * b for a, b in zip(column, trust, strict=True)] for column in columns]
            matrix = [[dot(row, column) for column in columns] for row in weighted]
            for i, unknown in enumerate(UNKNOWNS):
                matrix[i][i] += unknown.spread**-2
            point = solved(matrix, [-dot(row, at_priors) for row in weighted])
        return point

    def held_out(self, group_of: Callable[[Run], str]) -> Vector:
        """Each run's error under constants that are fitted without its group, to first order."""
        weights = weights_of(self.runs)
        errors = {
            group: self.errors_at(
                self.best([w * (group_of(run) != group) for w, run in zip(weights, self.runs, strict=True)])
            )
            for group in set(map(group_of, self.runs))
        }
        return [math.expm1(errors[group_of(run)][i]) for i, run in enumerate(self.runs)]


def fit(runs: list[Run]) -> Linearised:
    point = [0.0] * len(UNKNOWNS)
    for _ in range(ROUNDS):
        point = Linearised(runs, point).best(weights_of(runs))
    return Linearised(runs, point)


def weighted_quantile(values: Vector, weights: Vector, share: float) -> float:
    left = share * sum(weights)
    for value, weight in sorted(zip(values, weights, strict=True)):
        left -= weight
        if left <= 0:
            return value
    return max(values)
