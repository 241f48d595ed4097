"""Timings of l2l beside its peers."""
