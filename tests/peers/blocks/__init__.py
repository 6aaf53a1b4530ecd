"""An oracle for the block checker, written from docs/blocks.md alone.

`oracle` runs a block with numbers under PyTorch's autograd. `generate` and `slips` write blocks to run.
"""
