"""Runs real code on a CPU, and writes down what each rank issues.

`rank.install` puts the stand-ins in place, and they all report to one `Recorder`. Its `Transport` supplies
the values that calls receive. `pytorch` and `megatron` run a schedule over a stand-in model, `ranks` runs a
script, and `document` joins the ranks into a program. `cuda` stands in for the GPU, and `gradients` checks
what a script's optimizers are given.
"""
