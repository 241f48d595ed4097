"""Helpers for writing TensorFlow graphs."""
