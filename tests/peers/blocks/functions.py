"""The functions of a block that need no other rank."""

import operator

import torch
from torch.nn import functional

from .values import NAMELESS, Number, Tensor, broadcast_names, elementwise, names_of, plain, whole

FUNCTIONS = {
    **{name: elementwise(getattr(functional, name)) for name in ["gelu", "relu", "silu", "softplus"]},
    **{name: elementwise(getattr(torch, name)) for name in ["tanh", "sigmoid", "erf", "exp", "log"]},
    **{name: elementwise(getattr(torch, name)) for name in ["sqrt", "rsqrt", "abs", "sin", "cos"]},
    "maximum": elementwise(torch.maximum),
    "minimum": elementwise(torch.minimum),
    "logaddexp": elementwise(torch.logaddexp),
    "where": elementwise(lambda mask, a, b: torch.where(mask.bool(), a, b)),
    "detach": elementwise(torch.detach),
    "range": lambda *limits: [Number(i) for i in range(*limits)],
}
DTYPES = dict.fromkeys(["f32", "f64", "bf16", "f16"], torch.float64) | {
    "int": torch.int64,
    "bool": torch.bool,
}
EPS = 1e-5


def function(definition):
    FUNCTIONS[definition.__name__] = definition
    return definition


@function
def size(x, dim):
    return x.shape[x.at(dim)]


@function
def einsum(equation, *operands):
    inputs, output = equation.replace(" ", "").split("->")
    names = {}
    for letters, x in zip(inputs.split(","), operands, strict=True):
        names = dict(zip(letters, x.names, strict=True)) | {key: name for key, name in names.items() if name}
    return Tensor(torch.einsum(equation, *(x.data.double() for x in operands)), map(names.get, output))


def reduction(reduce):
    def apply(x, dim=None, keepdim=False):
        every = range(x.data.dim())
        dims = every if dim is None else [x.at(d) for d in (dim if isinstance(dim, list | tuple) else [dim])]
        names = [NAMELESS if d in dims else x.names[d] for d in every if keepdim or d not in dims]
        return Tensor(reduce(x.data, list(dims), keepdim), names)

    return apply


FUNCTIONS |= {
    "sum": reduction(torch.sum),
    "mean": reduction(lambda data, *how: data.double().mean(*how)),
    "max": reduction(torch.amax),
    "min": reduction(torch.amin),
    "logsumexp": reduction(torch.logsumexp),
}


@function
def norm(x, weight=None):
    y = x.like(x.data * torch.rsqrt(x.data.square().mean(-1, keepdim=True) + EPS))
    return y if weight is None else y * weight


@function
def layer_norm(x, weight=None, bias=None):
    y = norm(x.like(x.data - x.data.mean(-1, keepdim=True)), weight)
    return y if bias is None else y + bias


@function
def softmax(x, dim=-1):
    return x.like(x.data.softmax(x.at(dim)))


@function
def log_softmax(x, dim=-1):
    return x.like(x.data.log_softmax(x.at(dim)))


@function
def cross_entropy(logits, ids):
    if logits.data.shape[:-1] != ids.data.shape:
        raise ValueError("there must be one id for each token")
    return -FUNCTIONS["sum"](log_softmax(logits) * one_hot(ids, logits.shape[-1]), -1)


@function
def reshape(x, shape):
    unused = NAMELESS.union(*x.names).difference(*map(names_of, shape))
    return Tensor(x.data.reshape(whole(shape)), [unused if n == -1 else names_of(n) for n in shape])


@function
def permute(x, dims):
    order = [x.at(dim) for dim in dims]
    return Tensor(x.data.permute(order), [x.names[d] for d in order])


@function
def transpose(x, a, b):
    swap = {x.at(a): x.at(b), x.at(b): x.at(a)}
    return permute(x, [swap.get(d, d) for d in range(x.data.dim())])


@function
def unsqueeze(x, position):
    at = range(x.data.dim() + 1)[position]
    return Tensor(x.data.unsqueeze(at), [*x.names[:at], NAMELESS, *x.names[at:]])


@function
def squeeze(x, dim):
    at = x.at(dim)
    return Tensor(x.data.squeeze(at), x.names[:at] + x.names[at + 1 :]) if x.data.shape[at] == 1 else x


@function
def expand(x, shape):
    return Tensor(x.data.expand(whole(shape)), broadcast_names([*map(names_of, shape)], x.names))


@function
def narrow(x, dim, start, length):
    return x.like(x.data.narrow(x.at(dim), *whole([start, length])))


@function
def split(x, sizes, dim=0):
    sizes = whole(sizes) if isinstance(sizes, list | tuple) else operator.index(sizes)
    return [x.like(part) for part in x.data.split(sizes, x.at(dim))]


@function
def chunk(x, count, dim=0):
    return split(x, [size(x, dim) / count] * operator.index(count), dim)


@function
def concat(parts, dim=0):
    joined = broadcast_names(*(x.names for x in parts))
    return Tensor(torch.cat([x.data for x in parts], Tensor(parts[0].data, joined).at(dim)), joined)


@function
def pad(x, dim, before, after):
    later = x.data.dim() - 1 - x.at(dim)
    return x.like(functional.pad(x.data, [0, 0] * later + whole([before, after])))


@function
def roll(x, by, dim):
    return x.like(x.data.roll(operator.index(by), x.at(dim)))


@function
def index_select(x, dim, index):
    index = index.data if isinstance(index, Tensor) else torch.tensor(whole(index), dtype=torch.int64)
    return x.like(x.data.index_select(x.at(dim), index))


def constant(make):
    def apply(*arguments, dtype=None, device=None, requires_grad=False):
        x = make(*arguments)
        return x.like(x.data.to(dtype).requires_grad_(bool(requires_grad)))

    return apply


def nested(items):
    return torch.stack([nested(item) for item in items]) if isinstance(items, list) else plain(items)


FUNCTIONS |= {
    "zeros": constant(lambda shape: Tensor(torch.zeros(whole(shape)), map(names_of, shape))),
    "ones": constant(lambda shape: Tensor(torch.ones(whole(shape)), map(names_of, shape))),
    "zeros_like": constant(elementwise(torch.zeros_like)),
    "ones_like": constant(elementwise(torch.ones_like)),
    "tensor": constant(lambda items: Tensor(nested(items))),
    "arange": constant(lambda *limits: Tensor(torch.arange(*whole(limits)), [names_of(limits[-1])])),
}


class Paired(torch.autograd.Function):
    """One function forward, and any other backward."""

    @staticmethod
    def forward(context, data, forward, backward):
        context.backward_function = backward
        return forward(data).clone()

    @staticmethod
    def backward(context, gradient):
        return context.backward_function(gradient).clone(), None, None


@function
def scale_grad(x, factor):
    return x.like(Paired.apply(x.data, lambda data: data, lambda gradient: gradient * plain(factor)))


@function
def grad(y, x, seed=None):
    return x.like(torch.autograd.grad(y.data, x.data, seed and seed.data, retain_graph=True)[0])


@function
def to(x, where):
    return x.like(x.data.to(where)) if isinstance(where, torch.dtype) else x


@function
def one_hot(ids, count):
    hot = ids.data.unsqueeze(-1) == torch.arange(operator.index(count))
    return Tensor(hot.double(), [*ids.names, names_of(count)])


@function
def embedding(weight, ids):
    return one_hot(ids, weight.shape[0]) @ weight


@function
def route(x, mask):
    return einsum("th,te->eth", x, mask.like(mask.data.detach()))


@function
def unroute(y, weights):
    return einsum("eth,te->th", y, weights)


def topk_mask(scores, k, idle):
    """`idle` says for each rank whether its run of the experts gets no tokens."""
    barred = torch.tensor(idle).repeat_interleave(scores.data.shape[-1] // len(idle))
    k = min(operator.index(k), int((~barred).sum()))
    chosen = scores.data.masked_fill(barred, -torch.inf).topk(k).indices
    return scores.like(torch.zeros_like(scores.data).scatter(-1, chosen, 1.0))
