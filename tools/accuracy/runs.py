"""The published runs, and pipevet's prediction for each."""

import json
import math
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from sized import Json, flags_of

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PIPEVET = os.environ.get("PIPEVET_BINARY", str(ROOT / "build/pipevet"))

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Run:
    """`row` is the run as its table has it. One whose stages were profiled has no `flags`."""

    id: str
    source: str
    model: str
    gpu: str
    flags: str
    row: Json = field(compare=False)
    step_s: float | None = None
    tflops: float | None = None
    peak_allocated_gib: float | None = None
    last_rank_peak_gib: float | None = None

    @property
    def is_timed(self) -> bool:
        return bool(self.step_s or self.tflops)

    def time_error(self, prediction: Json) -> float:
        """Positive if the prediction is too slow."""
        if self.step_s:
            return float(prediction["step_s"] / self.step_s - 1)
        return float(self.tflops / prediction["tflops"] - 1)

    def memory_error(self, prediction: Json) -> float | None:
        for key in ("peak_allocated_gib", "last_rank_peak_gib"):
            if measured := getattr(self, key):
                return float(prediction[key] / measured - 1)
        return None


def sized_run(row: Json, models: Json) -> Run:
    flags = "" if "stage_ms" in row else flags_of(row, models)
    measured = row.get("measured", {})
    names = (row["id"], row["source"], row["model"], row["gpu"].split("-")[0])
    figures = (row.get("step_s"), measured.get("tflops_per_gpu"), measured.get("peak_allocated_gib"))
    return Run(*names, flags, row, *figures)


def flagged_run(row: Json) -> Run:
    names = (row["id"], row["source"], row["model"], row["gpu"])
    flags = f"{row['flags']} --world-size {row['gpus']}"
    return Run(*names, flags, row, row.get("step_s"), row.get("tflops"), None, row.get("last_rank_peak_gib"))


def read_runs(path: Path) -> list[Run]:
    """A table has `rows`, which give sizes, or `runs`, which give flags."""
    table = json.loads(path.read_text())
    if "runs" in table:
        return [flagged_run(row) for row in table["runs"]]
    return [sized_run(row, table["models"]) for row in table["rows"]]


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, items))


def ask(*words: str) -> Json:
    done = subprocess.run([PIPEVET, words[0], "--json", *words[1:]], capture_output=True, text=True)
    answer: Json = json.loads(done.stdout)
    if "makespan" not in answer:
        raise ValueError(f"pipevet {' '.join(words)}: {answer['findings'][0]['message']}")
    return answer


def gpu_path(name: str) -> Path:
    return ROOT / "sim/cost/gpus" / f"{name}.json"


def gpu_named(name: str) -> Json:
    gpu: Json = json.loads(gpu_path(name).read_text())
    return gpu_named(gpu.pop("like")) | gpu if "like" in gpu else gpu


def from_stage_costs(row: Json, gpu: Json) -> Json:
    """A run whose stages were profiled needs no kernel model: only the pace of its slowest GPU."""
    pace = 1 + gpu["speed_spread"] * math.sqrt(2 * math.log(row["gpus"]))
    forward, backward, weights = (row["stage_ms"][key] * pace / row["vp"] for key in "FBW")
    p2p, pp = row["stage_ms"]["p2p"], row["pp"]
    sizes = ["--pp", str(pp), "--vp", str(row["vp"]), "--microbatches", str(row["microbatches"])]
    sizes += ["--cost", f"F={forward},I={backward},W={weights},p2p={p2p}"]
    if row["schedule"] != "zb2p":
        return {"step_s": ask("sim", "--schedule", row["schedule"], *sizes)["makespan"] / 1e3}
    # ZB-2p starts a step on its first ranks while the last still end the step before.
    makespan = ask("search", "--max-activations", str(2 * pp), "--effort", "0.1", *sizes)["makespan"]
    return {"step_s": (makespan - (pp - 1) * (forward + p2p)) / 1e3}


def simulate(run: Run, gpu: Json, options: Sequence[str] = ()) -> Json:
    if run.source == "selene" and not run.row["sequence_parallel"]:
        # The Megatron of 2022 cut each message among the tensor ranks. Today's sends it whole from each.
        gpu = gpu | {"network_gb_s": gpu["network_gb_s"] * run.row["tp"]}
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(gpu, file)
        file.flush()
        return ask("sim", "--gpu", file.name, *options, "--", *shlex.split(run.flags))


def predict(run: Run, gpu: Json | None = None) -> Json:
    gpu = gpu or gpu_named(run.gpu)
    if not run.flags:
        return from_stage_costs(run.row, gpu)
    answer = simulate(run, gpu)
    return {
        "step_s": answer["step_s"],
        "tflops": answer["tflops"],
        "peak_allocated_gib": answer["peak_gib"],
        "last_rank_peak_gib": answer["ranks"][-1]["peak_gib"],
        "error_band": answer["error_band"],
    }
