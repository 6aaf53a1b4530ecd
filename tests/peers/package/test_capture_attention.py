"""Holds the dense stand-ins for attention kernels against PyTorch's own functions."""

import multiprocessing

import pytest
import torch
from pipevet._capture.cuda import attention
from torch.nn.attention import flex_attention as flex
from torch.nn.functional import scaled_dot_product_attention


def tensors(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator, dtype=torch.float32) for shape in shapes]


def compare_flex_attention():
    torch.set_num_threads(1)
    query, key, value = tensors((2, 4, 24, 8), (2, 2, 24, 8), (2, 2, 24, 8))
    mask = flex.create_block_mask(lambda b, h, q, k: (q >= k) & (q - k < 9 + b), 2, None, 24, 24, "cpu", 8)
    arguments = query, key, value, lambda score, b, h, q, k: score + (k - q) * 0.1 * h, mask
    with torch.no_grad():
        theirs = flex.flex_attention(*arguments, enable_gqa=True)
    torch.testing.assert_close(attention._flex_attention(*arguments, enable_gqa=True), theirs)


@pytest.mark.filterwarnings("ignore:flex_attention called without", "ignore:.*fork:DeprecationWarning")
def test_flex_attention():
    # PyTorch's own goes through torch.compile, after which this process could no longer capture a function.
    child = multiprocessing.get_context("fork").Process(target=compare_flex_attention)
    child.start()
    child.join()
    assert child.exitcode == 0


@pytest.mark.parametrize("is_causal", [False, True])
def test_packed_sequences(is_causal):
    packed, starts = tensors(*[(9, 2, 8)] * 3), torch.tensor([0, 4, 9])
    ours = attention._varlen_attn(*packed, starts, starts, 5, 5, window_size=(-1, 0 if is_causal else -1))
    sequences = zip(*(each.transpose(0, 1).split([4, 5], 1) for each in packed), strict=True)
    theirs = torch.cat([scaled_dot_product_attention(*each, is_causal=is_causal) for each in sequences], 1)
    torch.testing.assert_close(ours, theirs.transpose(0, 1))
