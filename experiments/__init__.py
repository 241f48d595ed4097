"""Specs, reproductions and benchmarks. They use only the public API; run one with `python -m` from a clone."""
