"""Holds the engine against every step of some NDTimeline traces, and counts the causes that it names."""

import argparse
import gzip
import json
import statistics
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

from runs import PIPEVET, in_parallel
from sized import Json


def steps_of(path: Path) -> list[list[Json]]:
    """A trace for each training step, since `compare` reads only the last of a file."""
    events = json.loads(gzip.decompress(path.read_bytes()))
    names = [event for event in events if event["ph"] == "M"]
    steps = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            steps[event["args"]["step"]].append(event)
    return [names + step for step in steps.values()]


def compared(events: list[Json]) -> Json:
    command = [PIPEVET, "compare", "--json", "-"]
    done = subprocess.run(command, input=json.dumps(events), capture_output=True, text=True, check=True)
    answer: Json = json.loads(done.stdout)
    return answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="+", type=Path, help="gzipped timelines")
    print("| trace | steps | mean / worst error | causes, with the steps that name them |\n|---|---|---|---|")
    for path in parser.parse_args().traces:
        answers = in_parallel(compared, steps_of(path))
        errors = [100 * abs(one["replayed_makespan"] / one["measured"]["makespan"] - 1) for one in answers]
        rules = Counter(rule for one in answers for rule in {finding["rule"] for finding in one["findings"]})
        causes = ", ".join(f"{rule} {steps}" for rule, steps in rules.most_common())
        error = f"{statistics.mean(errors):.2f}% / {max(errors):.2f}%"
        print(f"| {path.name} | {len(answers)} | {error} | {causes} |")


if __name__ == "__main__":
    main()
