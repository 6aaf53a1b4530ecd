"""Runs `pipevet search` on the settings of zero_bubble.csv. docs/search.md says where they are from."""

import csv
import json
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Result:
    pp: int
    vp: int
    microbatches: int
    limit: int
    """In microbatches over all that a rank holds, so 1F1B needs pp."""
    scheduler: str
    theirs: float
    ours: float
    bound: float
    seconds: float

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    def __str__(self) -> str:
        gain = f"{100 * (1 - self.ratio):.1f}%" if self.ratio != 1 else "equal"
        gap = f"{100 * (self.ours / self.bound - 1):.1f}%" if self.ours > self.bound else "optimal"
        sizes = f"{self.pp} | {self.microbatches} | {self.limit} | {self.vp}"
        return f"| {sizes} | {self.theirs:.10g} ({self.scheduler}) | {self.ours:.10g} | {gain} | {gap} |"


def search(pipevet: str, setting: dict[str, str]) -> Result:
    pp, vp, microbatches, limit = (int(setting[key]) for key in ("pp", "vp", "microbatches", "limit"))
    cost = ",".join(f"{kind}={int(setting[kind]) / vp}" for kind in "FIW") + f",p2p={setting['p2p']}"
    flags = f"--pp {pp} --vp {vp} --microbatches {microbatches} --cost {cost} --max-activations {limit * vp}"
    start = time.perf_counter()
    command = [pipevet, "search", *flags.split(), "--lowering", "ideal", "--json"]
    answer = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    seconds = time.perf_counter() - start
    if any(rank["peak_activations"] > limit * vp for rank in answer["ranks"]):
        raise SystemExit(f"{' '.join(command)} passed its limit")
    theirs = setting["scheduler"], float(setting["makespan"])
    return Result(pp, vp, microbatches, limit, *theirs, answer["makespan"], answer["lower_bound"], seconds)


def search_all(pipevet: str) -> list[Result]:
    with Path(__file__).with_name("zero_bubble.csv").open(newline="") as file:
        return [search(pipevet, setting) for setting in csv.DictReader(file)]


def table(results: list[Result]) -> str:
    head = "| pp | microbatches | limit | vp | Zero Bubble | pipevet | faster by | above the bound |"
    return "\n".join([head, "|---" * 8 + "|", *map(str, results)])
