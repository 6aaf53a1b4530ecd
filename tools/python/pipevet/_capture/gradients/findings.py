"""Puts what is wrong with a run's gradients into words, with the calls that are suspected."""

from collections.abc import Callable, Iterator
from fractions import Fraction

from .. import sites
from .judge import Evidence, State, Weight, length
from .parameters import digest
from .replicas import grouped
from .summary import Piece, Suspect
from .symptoms import simple_fraction
from .verdict import Note, Verdict, listed, note

AGAINST = 'if that is meant, --against "1 ARGS" compares with one rank instead'


def _cite(suspect: Suspect, what: str) -> str:
    caller = f" (from {sites.short(suspect.user_site)})" if suspect.user_site != suspect.site else ""
    return f"{sites.short(suspect.site)}: {suspect.name} {what}{caller}"


def _one_of_each(weights: list[Weight], evidence: Evidence) -> list[Weight]:
    """Leaves out the further shards of a parameter."""
    stage_of = evidence.replicas.stage_of
    return [group[0] for group in grouped(weights, lambda each: (stage_of(each.pieces[0].rank), each.name))]


def _axis_of_drift(weight: Weight) -> int:
    """How far apart the nearest ranks with different gradients are, which tells the axes of a mesh apart."""
    first, *others = weight.pieces
    differing = (each for each in others if each.span == first.span and not each.given.equal(first.given))
    return min((abs(each.rank - first.rank) for each in differing), default=0)


def _for_all(finding: Note, weights: list[Weight]) -> Note:
    """Extends a finding about the first weight to the others."""
    if others := [each.name for each in weights if each.name != weights[0].name]:
        finding["details"].append(f"The same holds for {listed(others, 2)}.")
    return finding


class Accuser:
    def __init__(self, evidence: Evidence, suspects: Callable[[Piece], list[Suspect]]) -> None:
        self.detach_site = ""  # A detach that explains every difference from the derivative, if there is one.
        self._evidence = evidence
        self._suspects = suspects
        self._site = next(training.site for training in evidence.trainings if training.steps)

    def verdict(self) -> Verdict:
        evidence = self._evidence
        right = evidence.weights_in(State.RIGHT)
        holders = sum(training.loss is not None for training in evidence.trainings)
        verdict = Verdict(
            list(self._errors()), evidence.count(right), evidence.factor * holders, evidence=evidence
        )
        verdict.largest_error = max((weight.error for weight in right), default=0)
        verdict.findings = verdict.findings or list(self._doubts())
        return verdict

    def _errors(self) -> Iterator[Note]:
        evidence = self._evidence
        drifting = _one_of_each(evidence.weights_in(State.DRIFTING), evidence)
        for group in grouped(drifting, _axis_of_drift):
            yield _for_all(self._drift(group[0]), group)
        if unequal := list(self._unequal_starts()):
            yield _for_all(unequal[0][1], [weight for weight, _ in unequal])
        scaled = [] if self.detach_site else _one_of_each(evidence.weights_in(State.SCALED), evidence)
        for group in grouped(scaled, lambda weight: f"{self._ratio(weight):.3g}"):
            yield _for_all(self._scale(group[0]), group)

    def _simple_ratio(self, weight: Weight) -> Fraction | None:
        evidence = self._evidence
        return simple_fraction(
            weight.factor / evidence.factor, evidence.tolerance, 1 if evidence.is_coarse else 8
        )

    def _ratio(self, weight: Weight) -> float:
        return float(self._simple_ratio(weight) or weight.factor / self._evidence.factor)

    def _clipping(self, rank: int) -> tuple[str, str] | None:
        """The site and the words for ranks that clip by different factors, if they do."""
        trainings = self._evidence.trainings
        clips = {each: training.clip for each, training in enumerate(trainings) if training.steps}
        if not self._evidence.clips_differ():
            return None
        factors = {each: clip.factor if clip else 1 for each, clip in clips.items()}
        other = max(factors, key=lambda each: abs(factors[each] - factors[rank]))
        site = next(clip.site for clip in (clips[rank], clips[other]) if clip)
        words = f"rank {rank} clips by {factors[rank]:.4g}, and rank {other} by {factors[other]:.4g}"
        return site, f"{sites.short(site)}: {words}"

    def _drift(self, weight: Weight) -> Note:
        distance, one, other = weight.spread(lambda piece: piece.given)
        if distance <= 1e-6 * length(one.given):
            _, one, other = weight.spread(lambda piece: piece.values)
            message = (
                f"{weight.name} starts equal on ranks {one.rank} and {other.rank}, and differs after one step"
            )
            hint = "give its copies the same gradient, learning rate and weight decay in every step"
            return note("placement", message, self._site, hint=hint)
        ranks = f"ranks {one.rank} and {other.rank}"
        message = f"{weight.name} starts equal on {ranks}, which are given different gradients"
        reductions = [each for each in self._suspects(one) if each.ranks]
        if clipping := self._clipping(one.rank):
            is_parallel = abs(float(one.given @ other.given)) > 0.9999 * length(one.given) * length(
                other.given
            )
            if is_parallel:
                return note(
                    "placement", message, clipping[0], [clipping[1]], "clip by the norm over all ranks"
                )
        details = [_cite(each, f"reduces it over ranks {listed(each.ranks)}") for each in reductions[:2]]
        site = reductions[0].site if reductions else self._site
        hint = "reduce its gradient over every rank that holds a copy"
        return note("placement", message, site, details or ["No call reduces its gradient."], hint)

    def _unequal_starts(self) -> Iterator[tuple[Weight, Note]]:
        """Tensors that are given one gradient, which is not their own derivative, were meant to be copies."""
        weights = [
            each for each in self._evidence.weights_in(State.DIFFERENT) if each.given_length and each.size > 1
        ]
        for first, *others in grouped(weights, lambda each: (each.name, digest(each.pieces[0].given))):
            if others and others[0].pieces[0].parameter.digest != first.pieces[0].parameter.digest:
                ranks = f"ranks {first.pieces[0].rank} and {others[0].pieces[0].rank}"
                message = (
                    f"{first.name} starts with different values on {ranks}, which are given one gradient"
                )
                hint = "broadcast it, or give all ranks one seed"
                yield first, note("placement", message, self._site, hint=hint)

    def _scale(self, weight: Weight) -> Note:
        evidence, ratio, suspects = self._evidence, self._ratio(weight), self._suspects(weight.pieces[0])
        message = f"the gradient of {weight.name} is {ratio:.4g} times what it should be"
        if self._simple_ratio(weight) is None and (clipping := self._clipping(weight.pieces[0].rank)):
            return note(
                "grad-scale", message, clipping[0], [clipping[1]], "clip by the norm over all ranks", ratio
            )

        # What a right gradient has been through as well is less likely to be the cause.
        rights = [piece for each in evidence.weights_in(State.RIGHT) for piece in each.pieces]
        beside = next((piece for piece in rights if piece.rank == weight.pieces[0].rank), None)
        shared = self._suspects(beside) if beside is not None and suspects else []
        causes = [(each, what) for each in suspects if (what := _explanation(each, ratio))]
        causes.sort(key=lambda cause: (not cause[0].adds_equal_copies, cause[0] in shared))
        if not causes:
            return note("grad-scale", message, self._site, factor=ratio)
        return note("grad-scale", message, causes[0][0].site, [_cite(*causes[0])], factor=ratio)

    def _doubts(self) -> Iterator[Note]:
        evidence = self._evidence
        if not evidence.is_finite:
            yield note(
                "undecided", "the loss's derivative is not finite, though the gradients are", self._site
            )
        elif evidence.factor < 0:
            yield note(
                "undecided", "the gradients point against the loss's derivative", self._site, hint=AGAINST
            )
        elif not evidence.weights and self.detach_site:
            message = "the loss's derivative is zero, and the gradients come from a detach"
            yield note("undecided", message, self.detach_site, hint=AGAINST)
        elif not evidence.weights:
            message = (
                "the gradients or the loss's derivative are zero for every tensor that an optimizer holds"
            )
            hint = "if it holds copies of the model's tensors, let it take two steps"
            yield note("undecided", message, self._site, hint=hint)
        if ambiguous := _one_of_each(evidence.weights_in(State.AMBIGUOUS), evidence):
            yield self._ambiguity(ambiguous)
        if different := _one_of_each(evidence.weights_in(State.DIFFERENT, State.SCALED), evidence):
            yield self._difference(sorted(different, key=lambda weight: -weight.error))

    def _ambiguity(self, weights: list[Weight]) -> Note:
        first = weights[0]
        ranks = listed([piece.rank for piece in first.pieces])
        details = [
            "If those are copies of one parameter, its gradient lacks a sum over them.",
            "If they are shards or stages that happen to start equal, all is well.",
        ]
        message = f"{first.name} starts equal on ranks {ranks}, and each is given only its own derivative"
        hint = "give shards and stages different initial values"
        return _for_all(note("undecided", message, self._site, details, hint), weights)

    def _difference(self, weights: list[Weight]) -> Note:
        first, site, details = weights[0], self._site, []
        if not first.given_length:
            message = f"{first.name} is given no gradient, though the loss depends on it"
        else:
            error = f"relative error {first.error:.2g}"
            message = f"the gradient of {first.name} is not the loss's derivative ({error})"
        if weights[1:]:
            details.append(
                f"The gradients of {listed([each.name for each in weights[1:]])} differ from it too."
            )
        repeated = [each for each in self._suspects(first.pieces[0]) if each.adds_equal_copies]
        if self.detach_site:
            site = self.detach_site
            details.append(f"{sites.short(site)}: a detach explains the difference")
        elif repeated:
            site = repeated[0].site
            details.append(_cite(repeated[0], f"adds {len(repeated[0].ranks)} equal copies"))
        else:
            details.append(
                "An auxiliary loss, a second loss or a backward that is meant to differ would explain it."
            )
        return note("undecided", message, site, details, AGAINST)


def _explanation(suspect: Suspect, ratio: float) -> str | None:
    """How a suspect would make a gradient that many times too large, if it could."""
    if suspect.adds_equal_copies and ratio > 1:
        return f"adds {len(suspect.ranks)} equal copies"
    if suspect.factor is not None:
        return f"scales it by {suspect.factor:.4g}" if abs(suspect.factor / ratio - 1) < 1e-3 else None
    size = len(suspect.ranks)
    return f"reduces it over {size} ranks" if size in (ratio, 1 / ratio) else None
