"""l2l's nets in JAX."""
