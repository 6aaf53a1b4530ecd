"""Compares the gradients that a script's optimizers are given with the derivative of its loss.

On each rank, `optimizers` watches the steps and `tape` records every operator and call before the last one.
`adjoint` walks the tapes of all ranks backwards as one program. In the driver, `replicas` works out which
tensors are copies of one parameter, `judge` compares, and `against` compares with a run in another layout.
"""
