"""Runs one rank of real code alone, and writes down what it issues.

`rank.run_rank` puts the stand-ins in place, and they all report to one `Recorder`. `script`, `pytorch` and
`megatron` each run their kind of code inside it, and `document` joins the ranks into a program.
"""
