"""Scores the cost and memory model on published training runs."""

import argparse
import json
import math
import re
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from fit import fit, gpus_at, weighted_quantile, weights_of
from runs import HERE, Run, gpu_path, in_parallel, predict, read_runs
from sized import Json
from trials import calibration_errors, pairs_in_order

FITTED = [HERE / "measured.json", HERE / "flagged.json"]
UNSEEN = HERE / "unseen.json"
RECORD = HERE / "predicted.json"
FIGURES = ("step_s", "peak_allocated_gib", "last_rank_peak_gib")
# The share of the cross-validation's errors that a band holds.
COVERED = 0.8


def predictions_of(runs: list[Run]) -> dict[Run, Json]:
    return dict(zip(runs, in_parallel(predict, runs), strict=True))


def figures_by_id(predictions: dict[Run, Json]) -> dict[str, dict[str, float]]:
    return {
        run.id: {key: float(f"{got[key]:.8g}") for key in FIGURES if key in got}
        for run, got in predictions.items()
    }


def record(runs: list[Run]) -> None:
    lines = [
        f" {json.dumps(run)}: {json.dumps(got)}" for run, got in figures_by_id(predictions_of(runs)).items()
    ]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def check(runs: list[Run]) -> None:
    """Exits with an error if a prediction has moved from its record, or a pair of runs is out of order."""
    predictions = predictions_of(runs)
    recorded = json.loads(RECORD.read_text())
    moved = [
        f"{run}: {figure} was {recorded[run][figure]:.6g}, and is {value:.6g}"
        for run, got in figures_by_id(predictions).items()
        for figure, value in got.items()
        if not math.isclose(value, recorded[run][figure], rel_tol=1e-6)
    ]
    if moved:
        sys.exit("\n".join([*moved, "If that is meant, run tools/scorecard --record."]))
    ordered, wrong = pairs_in_order(predictions)
    if wrong:
        sys.exit("\n".join(wrong))
    print(f"All {len(runs)} predictions are as recorded, and {ordered} pairs are in their measured order.")


def spread(errors: list[float]) -> str:
    sizes = list(map(abs, errors))
    return f"{100 * statistics.mean(sizes):.1f}% / {100 * max(sizes):.1f}%" if sizes else ""


def scores_of(run: Run, got: Json) -> dict[str, tuple[float, float | None, float | None]]:
    """For each figure that the run measured: the error, the band around it, and the error of a peer."""
    band, peer = got.get("error_band", {}), run.row.get("peer", {})

    def peers(key: str) -> float | None:
        return peer[key] / getattr(run, key) - 1 if peer.get(key) else None

    scores = {"time": (run.time_error(got), band.get("step_s"), peers("step_s"))} if run.is_timed else {}
    if (error := run.memory_error(got)) is not None:
        scores["memory"] = (error, band.get("peak_gib"), peers("peak_allocated_gib"))
    return scores


def print_scores(path: Path, each_run: bool) -> None:
    groups = defaultdict(list)
    for run, got in predictions_of(read_runs(path)).items():
        scores = scores_of(run, got)
        if each_run:
            cells = "  ".join(f"{figure} {100 * score[0]:+5.1f}%" for figure, score in scores.items())
            print(f"{run.id[-80:]:81}{got['step_s']:8.3f} s  {cells}")
        for figure, score in scores.items():
            groups[figure, run.source].append(score)
            groups[figure, "all"].append(score)
    print(f"\n{path.name}")
    print("| figure | source | runs | mean / worst error | inside the band | median band | a peer's |")
    print("|---" * 7 + "|")
    for (figure, source), found in sorted(groups.items()):
        bands = [band for _, band, _ in found if band]
        inside = sum(abs(error) <= band for error, band, _ in found if band)
        held = f"{100 * inside / len(bands):.0f}% | {100 * statistics.median(bands):.0f}%" if bands else " | "
        ours, theirs = (
            spread([score[0] for score in found]),
            spread([score[2] for score in found if score[2]]),
        )
        print(f"| {figure} | {source} | {len(found)} | {ours} | {held} | {theirs} |")


def print_calibrated(path: Path) -> None:
    groups = defaultdict(list)
    for run, before, after in calibration_errors(read_runs(path)):
        for key in (f"{run.source}, {run.gpu}", "all"):
            groups[key].append((before, after))
    print(f"\n{path.name}")
    print("| source | runs | mean error | after calibration on one other run |\n|---|---|---|---|")
    for key, found in sorted(groups.items()):
        before, after = (100 * statistics.mean(errors) for errors in zip(*found, strict=True))
        print(f"| {key} | {len(found)} | {before:.1f}% | {after:.1f}% |")


def refit(runs: list[Run]) -> None:
    """Rewrites the constants and the bands that each GPU's file has, and prints the held-out errors."""
    runs = [run for run in runs if run.is_timed]
    fitted = fit(runs)
    gpus = gpus_at(fitted.point)
    kinds = in_parallel(lambda run: predict(run, gpus[run.gpu]).get("error_band", {}).get("bound_by"), runs)
    held_out = [fitted.held_out(lambda run: run.model), fitted.held_out(lambda run: run.source)]
    weights = weights_of(runs)
    bands = {}
    print("| bound by | runs | without the model | without the source | band |\n|---|---|---|---|---|")
    for kind in ("gpu", "host", "network"):
        own = [i for i, found in enumerate(kinds) if found == kind]
        errors = [[abs(way[i]) for i in own] for way in held_out]
        band = weighted_quantile(errors[0] + errors[1], 2 * [weights[i] for i in own], COVERED)
        band = bands[f"{kind}_bound_error"] = round(band, 3)
        print(f"| {kind} | {len(own)} | {spread(errors[0])} | {spread(errors[1])} | {100 * band:.1f}% |")
    for name, gpu in gpus.items():
        text = gpu_path(name).read_text()
        for key, value in (gpu | bands).items():
            text = re.sub(rf'("{key}": )[0-9.]+', rf"\g<1>{value}", text)
        gpu_path(name).write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/scorecard", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=[UNSEEN, *FITTED], metavar="FILE")
    mode = parser.add_mutually_exclusive_group()
    for flag, purpose in {
        "--rows": "also print each run",
        "--calibrated": "score each run after calibration on one other run of its source",
        "--predict": "print predictions as JSON; needs no measurements",
        "--check": f"fail if a prediction differs from {RECORD.name}, or a pair of runs is out of order",
        "--record": f"rewrite {RECORD.name}",
        "--fit": f"rewrite the GPUs' constants and bands, never by {UNSEEN.name}; build again afterwards",
    }.items():
        mode.add_argument(flag, action="store_true", help=purpose)
    options = parser.parse_args()
    try:
        paths = [path for path in options.files if not (options.fit and path.resolve() == UNSEEN)]
        runs = [run for path in paths for run in read_runs(path)]
        if options.predict:
            print(json.dumps({run.id: got for run, got in predictions_of(runs).items()}))
        elif options.check:
            check(runs)
        elif options.record:
            record(runs)
        elif options.fit:
            refit(runs)
        else:
            for path in paths:
                print_calibrated(path) if options.calibrated else print_scores(path, options.rows)
    except KeyError as missing:
        sys.exit(f"error: a table of runs lacks {missing}")
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
