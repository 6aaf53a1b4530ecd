"""Random training programs with at most one slip, and what real gloo ranks make of them."""
