"""Two trials of the cost model beyond its errors: calibration, and the order of runs that differ a little."""

import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from runs import Run, gpu_named, in_parallel, predict, simulate
from sized import Json

# What does not tell two runs apart, or follows from what does.
NO_SETTINGS = {"id", "step_s", "measured", "peer", "note", "microbatches", "stage_ms"}
# Two runs whose speeds differ by less than this are a tie, and have no order.
TIE = 0.02


def calibrated_gpu(run: Run) -> Json:
    """The GPU as `--calibrate` leaves it, given this run's flags and the time of its step."""
    before = predict(run)
    seconds = before["step_s"] / (1 + run.time_error(before))
    with tempfile.TemporaryDirectory() as folder:
        flags, saved = Path(folder, "run.flags"), Path(folder, "gpu.json")
        flags.write_text(run.flags)
        simulate(run, gpu_named(run.gpu), ["--calibrate", f"{flags}={seconds}", "--save-gpu", str(saved)])
        gpu: Json = json.loads(saved.read_text())
    return gpu


def calibration_errors(runs: list[Run]) -> Iterator[tuple[Run, float, float]]:
    """Each run's error without calibration, and its mean error after one on another of its source and GPU."""
    timed = [run for run in runs if run.is_timed and run.flags]
    others = {
        run: [b for b in timed if b != run and (b.source, b.gpu) == (run.source, run.gpu)] for run in timed
    }
    timed = [run for run in timed if others[run]]
    gpus = dict(zip(timed, in_parallel(calibrated_gpu, timed), strict=True))

    def errors(run: Run) -> tuple[Run, float, float]:
        after = [abs(run.time_error(predict(run, gpus[other]))) for other in others[run]]
        return run, abs(run.time_error(predict(run))), sum(after) / len(after)

    yield from in_parallel(errors, timed)


def pairs(runs: list[Run]) -> Iterator[tuple[Run, Run, str]]:
    """The timed runs that give sizes and differ in one of them, with that setting.

    Profiled stages say nothing of what a step costs once, so those runs are not set apart by their batch.
    """
    for a, b in itertools.combinations([run for run in runs if run.is_timed and "flags" not in run.row], 2):
        differences = [
            key for key in (a.row | b.row).keys() - NO_SETTINGS if a.row.get(key) != b.row.get(key)
        ]
        if len(differences) == 1 and (a.flags or differences != ["global_batch"]):
            yield a, b, differences[0]


def speed_ratios(a: Run, b: Run, predictions: dict[Run, Json]) -> tuple[float, float]:
    """How many times as fast the first run is as the second: as measured, and as predicted."""

    def speed(run: Run) -> float:
        got = predictions[run]
        return float(got.get("tflops") or run.row["microbatches"] / got["step_s"])

    predicted = speed(a) / speed(b)
    return predicted * (1 + a.time_error(predictions[a])) / (1 + b.time_error(predictions[b])), predicted


def pairs_in_order(predictions: dict[Run, Json]) -> tuple[int, list[str]]:
    """The number of pairs that have an order, and a line for each that is predicted the wrong way round."""
    ordered, wrong = 0, []
    for a, b, setting in pairs(list(predictions)):
        measured, predicted = speed_ratios(a, b, predictions)
        if abs(measured - 1) < TIE:
            continue
        ordered += 1
        if (measured > 1) != (predicted > 1):
            wrong.append(
                f"{a.id} and {b.id} differ in {setting}: {measured:.3f} times, and not {predicted:.3f}"
            )
    return ordered, wrong
