"""Capture's verdicts on random training programs, against real gloo ranks.

PIPEVET_TEST_SCRIPTS sets how many, and PIPEVET_TEST_FIRST_SCRIPT the first seed. With -s it prints the tally.
"""

import os
from collections import Counter

import pipevet
import pytest
import torch
import torch._dynamo  # Or every rank would import it.
from training.loop import train
from training.oracle import truth_of
from training.recipes import draw

FIRST = int(os.environ.get("PIPEVET_TEST_FIRST_SCRIPT", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("PIPEVET_TEST_SCRIPTS", 20)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_no_false_ok_and_few_false_alarms():
    torch.set_default_dtype(torch.float32)
    tally, false_oks, false_alarms = Counter(), [], []
    for recipe in map(draw, SEEDS):
        truth = truth_of(recipe)
        plain = pipevet.capture(train, recipe.size, [recipe])
        compared = pipevet.capture(train, recipe.size, [recipe], against=(1, [recipe.serial()]))
        # One run cannot know the right loss, or the scale that was meant.
        is_visible = truth.has_right_loss and not truth.is_one_factor_off
        kind = "right" if truth.is_right else "wrong" if is_visible else "wrong loss or scale"
        for mode, report, must_see in (
            ("plain", plain, is_visible),
            ("against", compared, not truth.is_right),
        ):
            tally[mode, kind, report.verdict] += 1
            assert all(finding.rule != "exception" for finding in report.findings), (recipe, str(report))
            if must_see and report.verdict == "ok":
                false_oks.append((mode, recipe))
            if truth.is_right and report.verdict == "fault":
                false_alarms.append((mode, recipe, str(report)))
    print(*sorted(tally.items()), sep="\n")

    def count(kind, verdict=None):
        return sum(n for (_, k, v), n in tally.items() if k == kind and verdict in (None, v))

    assert false_oks == []
    assert len(false_alarms) < 0.02 * count("right"), false_alarms
    assert count("right", "ok") > 0.9 * count("right")
    assert count("wrong", "fault") > 0.6 * count("wrong")
