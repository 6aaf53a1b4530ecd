"""Holds a run against the same script in another layout, which must have the same loss and gradients."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from .. import sites
from .judge import Evidence, State, Weight, length
from .matching import Directory, Match
from .replicas import grouped
from .summary import Clip
from .symptoms import simple_fraction
from .verdict import Note, Verdict, listed, note


def _clip(evidence: Evidence) -> Clip | None:
    return next((training.clip for training in evidence.trainings if training.clip), None)


def _effective_loss(evidence: Evidence) -> float:
    """The number whose derivative the gradients are before clipping, however the code spreads its factors."""
    clip = _clip(evidence)
    factor = evidence.factor / (clip.factor if clip else 1)
    return factor * sum(training.loss or 0 for training in evidence.trainings)


def _shares(evidence: Evidence) -> dict[float, float]:
    counts: Counter[float] = sum((training.inputs.data for training in evidence.trainings), Counter())
    total = sum(counts.values())
    return {number: count / total for number, count in counts.items()}


def _other_inputs(ours: Evidence, theirs: Evidence) -> str | None:
    """How the two runs differ in what they compute from, unless one merely loses a part of the data."""
    draws = [set().union(*(training.inputs.draws for training in each.trainings)) for each in (ours, theirs)]
    if draws[0] != draws[1]:
        return "draw different random numbers"
    wider, narrower = map(_shares, sorted((ours, theirs), key=lambda each: -len(each.trainings)))
    is_same = wider.keys() == narrower.keys() and all(
        math.isclose(wider[key], narrower[key]) for key in wider
    )
    return None if is_same or wider.keys() < narrower.keys() else "train on different data"


def _missing(ours: Evidence, theirs: Evidence, directory: Directory) -> str | None:
    """Words for a weight that only one of the runs has."""
    for evidence, other, run in ((ours, directory, "this"), (theirs, Directory(ours.weights), "the other")):
        for weight in evidence.weights:
            if not other.has_values_of(weight):
                return f"the values of {weight.name} are only in {run} run"
    return None


class _Comparison:
    def __init__(self, ours: Evidence, theirs: Evidence, matches: Sequence[Match]) -> None:
        self._ours = ours
        self._theirs = theirs
        self._matches = matches
        self._tolerance = max(ours.tolerance, theirs.tolerance)
        self._site = next(training.site for training in ours.trainings if training.steps)
        sizes = [length(match.theirs) / math.sqrt(len(match.theirs)) for match in matches]
        self._floor = (0.1 if self._tolerance > 1e-3 else 0.01) * statistics.median(sizes)
        factors = [self._factor(match) for match in matches if length(match.theirs)]
        self.factor = statistics.median_low(factors) if factors else 1.0

    @staticmethod
    def _factor(match: Match) -> float:
        return float(match.ours.double() @ match.theirs.double()) / length(match.theirs) ** 2

    def error(self, match: Match, factor: float = 1) -> float:
        scale = max(length(match.theirs), self._floor * math.sqrt(len(match.theirs)), 1e-300)
        return length(match.ours - factor * match.theirs) / (abs(factor) * scale or 1e-300)

    def findings(self) -> Iterator[Note]:
        wrong = [match for match in self._matches if self.error(match) > self._tolerance]
        odd = [match for match in wrong if self.error(match, self.factor) > self._tolerance]
        ours, theirs = _effective_loss(self._ours), _effective_loss(self._theirs)
        # A loss's factor is measured on the gradients, so a run with wrong ones gives it only roughly.
        is_measured = not any(
            each.weights_in(State.DIFFERENT, State.SCALED) for each in (self._ours, self._theirs)
        )
        tolerance = self._tolerance if is_measured or not wrong else math.inf
        if abs(ours - theirs) > tolerance * max(abs(theirs), 1e-3):
            yield self._loss(ours, theirs, is_scale=not odd)
        elif wrong and not odd:
            yield self._all_scaled()
        else:
            groups = grouped(
                sorted(odd, key=lambda match: -self.error(match, self.factor)), lambda each: each.weight.name
            )
            yield from (self._gradient(group[0]) for group in groups)

    def _loss(self, ours: float, theirs: float, is_scale: bool) -> Note:
        site = next(training.loss_site for training in self._ours.trainings if training.loss is not None)
        details = [f"The gradients are those of a loss of {ours:.7g}, and in the other run of {theirs:.7g}."]
        if not is_scale or not theirs:
            hint = "the forward differs: look at how tensors are cut, gathered and reshaped"
            return note("wrong-loss", "the loss is not that of the other run", site, details, hint)
        ratio = float(simple_fraction(ours / theirs, self._tolerance) or ours / theirs)
        hint = "a sum and a mean over ranks or microbatches may be mixed up"
        return note(
            "wrong-loss", f"the loss is {ratio:.4g} times that of the other run", site, details, hint, ratio
        )

    def _all_scaled(self) -> Note:
        message = f"every gradient is {self.factor:.4g} times that of the other run"
        clips = _clip(self._ours), _clip(self._theirs)
        site = next((clip.site for clip in clips if clip), None)
        if site is None:
            return note("grad-scale", message, self._site, factor=self.factor)
        ours, theirs = (clip.factor if clip else 1 for clip in clips)
        details = [
            f"{sites.short(site)}: they are clipped by {ours:.4g}, and in the other run by {theirs:.4g}"
        ]
        hint = "the norm must count each shard, and each replicated parameter once"
        return note("grad-scale", message, site, details, hint, self.factor)

    def _gradient(self, match: Match) -> Note:
        name, error = match.weight.name, self.error(match, self.factor)
        factor = self._factor(match) if length(match.theirs) else 0
        if factor and len(match.ours) > 1 and self.error(match, factor) <= self._tolerance:
            ratio = float(simple_fraction(factor / self.factor, self._tolerance) or factor / self.factor)
            message = f"the gradient of {name} is {ratio:.4g} times that of the other run"
            return note("grad-scale", message, self._site, factor=ratio)
        message = f"the gradient of {name} is not that of the other run (relative error {error:.2g})"
        return note("wrong-grad", message, self._site)


def _with_doubt(
    verdict: Verdict, message: str, hint: str | None = None, details: Sequence[str] = ()
) -> Verdict:
    """The verdict of one run, where the comparison cannot be made."""
    if not any(finding["rule"] != "undecided" for finding in verdict.findings):
        verdict.findings.append(note("undecided", message, None, details, hint))
    return verdict


def _unsettled(ours: Evidence, theirs: Evidence, matched: set[Weight]) -> list[Weight]:
    """The weights that are not the loss's derivative, and that the comparison does not clear."""
    doubtful = ours.weights_in(State.DIFFERENT, State.SCALED, State.AMBIGUOUS)
    # A difference is meant only if the other run has one too.
    is_shared = bool(theirs.weights_in(State.DIFFERENT, State.SCALED))
    return [
        each for each in doubtful if each not in matched or not (is_shared or each.state is State.AMBIGUOUS)
    ]


def compare(verdict: Verdict, other: Verdict) -> Verdict:
    """The verdict on the first run, given both."""
    ours, theirs = verdict.evidence, other.evidence
    if ours is None or not ours.weights:
        return (
            verdict
            if verdict.findings
            else _with_doubt(verdict, "no optimizer takes a step, so nothing is compared")
        )
    if theirs is None or not theirs.weights or theirs.weights_in(State.DRIFTING):
        details = [finding["message"] for finding in other.findings[:1]]
        return _with_doubt(verdict, "the other run gives no gradients to compare with", details=details)
    if ours.weights_in(State.DRIFTING):
        return verdict
    directory = Directory(theirs.weights)
    if (missing := _missing(ours, theirs, directory)) is not None:
        # To draw the weights again would hide copies that start apart.
        verdict.has_other_weights = all(finding["rule"] == "undecided" for finding in verdict.findings)
        hint = "build the whole model from one seed in both, and cut each rank's part from it"
        return _with_doubt(verdict, f"the two runs start from different weights: {missing}", hint)
    matches = list(filter(None, map(directory.match, ours.weights)))
    if not matches:
        return _with_doubt(
            verdict, "no weight can be told from the others by its values", "draw them at random"
        )
    return _judge(verdict, ours, theirs, matches)


def _judge(verdict: Verdict, ours: Evidence, theirs: Evidence, matches: Sequence[Match]) -> Verdict:
    comparison = _Comparison(ours, theirs, matches)
    findings = list(comparison.findings())
    if findings and (difference := _other_inputs(ours, theirs)) is not None:
        hint = "cut one global batch that comes from one seed, and turn dropout off"
        return _with_doubt(verdict, f"the two runs {difference}, so they cannot be compared", hint)
    errors = [finding for finding in verdict.findings if finding["rule"] != "undecided"]
    if findings:
        # The run's own findings name a suspect.
        clues = [line for each in verdict.findings for line in each["details"] if "equal copies" in line]
        findings[0]["details"] += clues[:1]
        verdict.findings = errors or findings
        return verdict
    unsettled = _unsettled(ours, theirs, {match.weight for match in matches})
    if unsettled and not verdict.findings:
        names = listed([weight.name for weight in unsettled])
        return _with_doubt(verdict, f"the gradients of {names} could not be compared")
    # What both layouts do is meant, unless both are spread over ranks and may share a fault.
    if not unsettled and (not errors or len(theirs.trainings) == 1):
        verdict.findings = []
    verdict.compared = ours.count([match.weight for match in matches])
    verdict.largest_error = max(verdict.largest_error, *map(comparison.error, matches))
    return verdict
