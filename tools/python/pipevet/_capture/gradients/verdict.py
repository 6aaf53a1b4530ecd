"""What is found in the gradients of one run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .judge import Evidence

Note = dict[str, Any]


def note(
    rule: str,
    message: str,
    site: str | None = None,
    details: Sequence[str] = (),
    hint: str | None = None,
    factor: float | None = None,
) -> Note:
    """A finding, as the program format has it."""
    return {
        "rule": rule,
        "message": message,
        "at": site,
        "details": list(details),
        "hint": hint,
        "factor": factor,
    }


def listed(items: Sequence[object], most: int = 4) -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    words = list(map(str, dict.fromkeys(items)))
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


@dataclass
class Verdict:
    findings: list[Note] = field(default_factory=list)
    checked: int = 0  # The parameters whose gradients are the loss's derivative.
    factor: float = 1  # Those gradients, divided by the derivative of the ranks' mean loss.
    compared: int = 0  # The parameters whose gradients are those of another run.
    largest_error: float = 0
    has_run: bool = True  # Whether every rank ran as far as it should.
    has_other_weights: bool = False  # Whether a comparison failed because the runs' weights differ.
    evidence: "Evidence | None" = None  # None if the run could not be differentiated.

    def as_json(self) -> dict[str, Any]:
        """The `values` of a program."""
        return {
            key: getattr(self, key) for key in ("checked", "factor", "compared", "largest_error", "findings")
        }


def undecided(message: str, site: str | None = None, hint: str | None = None) -> Verdict:
    return Verdict([note("undecided", message, site, hint=hint)])
