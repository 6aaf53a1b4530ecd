"""Pairs the calls of all ranks by their order alone, and computes what each receives."""

import functools
from collections.abc import Callable, Sequence

import torch

from ..transport import Reduction
from .messages import Meeting, Post, Value

_REDUCTIONS: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "sum": torch.add,
    "product": torch.mul,
    "max": torch.maximum,
    "min": torch.minimum,
    "band": torch.bitwise_and,
    "bor": torch.bitwise_or,
    "bxor": torch.bitwise_xor,
}


def _reduce(terms: Sequence[Value], reduction: Reduction) -> Value:
    parts = [term.tensor.flatten() for term in terms]
    result = functools.reduce(_REDUCTIONS[reduction.name], parts)
    if reduction.factor != 1:
        result = (result * reduction.factor).to(result.dtype)
    is_followed = any(term.is_followed for term in terms)
    value = Value(result, is_followed, next((term.made_up_at for term in terms if term.made_up_at), None))
    if not is_followed or len(parts) == 1 or not result.is_floating_point():
        return value
    if reduction.name in ("max", "min"):
        return value._replace(winners=(torch.stack(parts) == result).byte().argmax(0))
    if reduction != Reduction("sum", 1):
        return value
    equal = functools.reduce(torch.logical_and, [part == parts[0] for part in parts[1:]], parts[0] != 0)
    return value._replace(equal=equal) if equal.any() else value


def _fit(posts: dict[int, Post]) -> bool:
    """Whether the parties make the same call, and each output has the type and the size of its sources."""
    return len({post.name for post in posts.values()}) == 1 and all(
        index < len(posts[seat].inputs)
        and (posts[seat].inputs[index].tensor.dtype, posts[seat].inputs[index].tensor.numel()) == output
        for post in posts.values()
        for output, route in zip(post.outputs, post.routes, strict=True)
        for seat, index in route
    )


class Meetings:
    """It judges nothing. Calls that do not fit each other never complete, and the verifier says why."""

    def __init__(self) -> None:
        self.completed = 0
        self._unpaired: dict[Meeting, dict[int, Post]] = {}
        self._outputs: dict[tuple[Meeting, int], list[Value]] = {}

    def unpaired(self) -> frozenset[Meeting]:
        """The meetings that some party has come to, and another has not."""
        return frozenset(self._unpaired)

    def post(self, post: Post) -> None:
        posts = self._unpaired.setdefault(post.meeting, {})
        posts[post.seat] = post
        if len(posts) < post.seats:
            return
        del self._unpaired[post.meeting]
        if not _fit(posts):
            return

        @functools.cache
        def output(route: tuple[tuple[int, int], ...]) -> Value:
            return _reduce([posts[seat].inputs[index] for seat, index in route], post.reduction)

        self.completed += 1
        for seat, each in posts.items():
            self._outputs[post.meeting, seat] = [output(tuple(route)) for route in each.routes]

    def take(self, meeting: Meeting, seat: int) -> list[Value] | None:
        """A party's outputs, or None if the call has not completed."""
        return self._outputs.pop((meeting, seat), None)
