"""Lets code for a GPU run on the CPU, and remembers for each tensor the device that the code meant."""
