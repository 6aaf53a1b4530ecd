"""Holds the block checker against numbers, computed on every rank with PyTorch's autograd."""

import functools
import json
import os
import random
import re
import subprocess
from fractions import Fraction
from pathlib import Path

import pytest
import torch
from blocks.claims import other_sizes
from blocks.generate import sound_block
from blocks.oracle import BrokenOnOneDevice, compare
from blocks.slips import slip

COUNT = int(os.environ.get("PIPEVET_TEST_BLOCKS", "300"))
FIRST = int(os.environ.get("PIPEVET_TEST_SEED", "0"))
PIPEVET = "build/pipevet"

torch.set_num_threads(1)


def check(text, sizes=None):
    flags = [flag for name, size in (sizes or {}).items() for flag in ("--set", f"{name}={size}")]
    done = subprocess.run(
        [PIPEVET, "check", "-", "--json", *flags], input=text, capture_output=True, text=True
    )
    assert done.returncode >= 0 and done.stdout, f"{done.stderr}\n{text}"
    return json.loads(done.stdout)


class Trial:
    """A random block, what the numbers say of it, and what the checker says."""

    def __init__(self, seed):
        self.seed, rng = seed, random.Random(seed)
        self.text, self.sizes = sound_block(rng)
        self.slipped = rng.random() < 0.5
        self.free = {"h", "s", rng.choice(list(self.sizes))} & self.sizes.keys()
        self.numbers = self.add_slip(rng) if self.slipped else compare(self.text)
        self.answer = check(self.text)
        self.verdict = self.answer["verdict"]
        # One draw of ids or masks can miss a fault.
        for draw in range(1, 5):
            if self.verdict != "ok" and not self.differs:
                self.numbers = compare(self.text, seed=draw)

    def add_slip(self, rng):
        sound = self.text
        while True:
            self.text = slip(rng, sound, self.sizes)
            try:
                return compare(self.text)
            except BrokenOnOneDevice:
                continue

    @property
    def differs(self):
        return self.numbers.difference is not None

    def times(self, factor):
        return {name: self.sizes[name] * factor for name in sorted(self.free)}

    @functools.cached_property
    def large_verdict(self):
        return check(self.text, self.times(1024))["verdict"]

    def claimed_sizes(self):
        if self.verdict != "ok" or not self.answer["sizes"]["all"]:
            return None
        return other_sizes(
            random.Random(self.seed), self.text, self.sizes, self.answer["sizes"]["conditions"]
        )

    def __repr__(self):
        return f"seed {self.seed}: {self.numbers.difference or 'agrees'}\n{self.answer}\n{self.text}"


@pytest.fixture(scope="module")
def trials():
    return [Trial(seed) for seed in range(FIRST, FIRST + COUNT)]


def test_sound_blocks_equal_one_device(trials):
    assert not [trial for trial in trials if trial.differs and not trial.slipped]


def test_most_slips_matter(trials):
    assert sum(trial.differs for trial in trials) > 0.35 * len(trials)


def test_no_block_is_invalid(trials):
    assert not [trial for trial in trials if trial.verdict == "invalid"]


def test_verdicts_follow_the_numbers(trials, capsys):
    agree = [trial for trial in trials if not trial.differs]
    false_ok = [trial for trial in trials if trial.differs and trial.verdict == "ok"]
    alarms = [trial for trial in agree if trial.verdict == "fault"]
    undecided = [trial for trial in agree if trial.verdict == "undecided"]
    with capsys.disabled():
        print(
            f"\n{len(trials)} blocks: {len(agree)} agree, {len(trials) - len(agree)} differ, "
            f"{len(false_ok)} false ok, {len(alarms)} false alarms, {len(undecided)} undecided that agree"
        )
    assert not false_ok
    assert len(alarms + undecided) < 0.02 * len(agree), alarms + undecided


def test_large_sizes_hide_no_fault(trials):
    for trial in trials:
        # Some slips, such as a length that an axis does not divide, do go away at a multiple.
        if trial.differs and trial.large_verdict == "ok":
            assert not compare(trial.text, trial.times(8)).difference, trial


def test_large_sizes_raise_no_alarm(trials, capsys):
    """Index arithmetic may leave a large block undecided."""
    sound = [trial for trial in trials if not trial.slipped]
    undecided = sum(trial.large_verdict == "undecided" for trial in sound)
    with capsys.disabled():
        print(f"\nat large sizes, {undecided} of {len(sound)} sound blocks are undecided")
    assert not [trial for trial in sound if trial.large_verdict not in ("ok", "undecided")]


def test_a_claim_for_all_sizes_holds_at_others(trials):
    """A slip may be harmless only because sizes coincide."""
    for trial in trials:
        if sizes := trial.claimed_sizes():
            assert not compare(trial.text, sizes).difference, (sizes, trial)


def test_factors_are_the_measured_ratios(trials):
    compared = 0
    for trial in trials:
        for finding in trial.answer["findings"]:
            subject = re.search(r"gradient of (\w+)", finding["message"])
            if finding["rule"] == "grad-scale" and "factor" in finding and subject[1] in trial.numbers.ratios:
                compared += 1
                ratio = trial.numbers.ratios[subject[1]]
                assert float(Fraction(finding["factor"])) == pytest.approx(ratio), trial
    assert compared > 0.03 * len(trials)


def test_examples_equal_one_device():
    differences = {path: compare(path.read_text()).difference for path in Path("examples/blocks").iterdir()}
    assert differences
    assert differences == dict.fromkeys(differences)


GATHER = """
mesh tp = 4
dims s = 2 * tp, h = 6
input x: [s, h] shard(s, tp)
param gamma: [h] grad_sum(tp)
y = norm(all_gather(x, s, tp, backward=slice), gamma)
output slice(y, s, tp, backward=all_gather): [s, h] shard(s, tp)
"""

FILLER = """
mesh cp = 3
dims s = 6
input x: [s] shard(s, cp)
case empty(x)
y = zeros([s]) if empty(x) else pad(x, s, start(x), s - start(x) - size(x, s))
loss sum(all_reduce(y, cp)) / cp + 0 * sum(x)
"""


def test_the_oracle_measures_a_gradient_that_is_summed_twice():
    assert compare(GATHER, {"tp": 3}).ratios == {"gamma": pytest.approx(3)}
    assert not compare(GATHER.replace("grad_sum(tp)", "")).difference


def test_the_oracle_sees_a_backward_that_an_empty_rank_skips():
    assert compare(FILLER).difference == "the ranks hang"
    assert not compare(FILLER.replace("zeros([s])", "zeros([s], requires_grad=True)")).difference
