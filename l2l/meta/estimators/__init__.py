"""Ways to turn an unroll into a meta-gradient."""
