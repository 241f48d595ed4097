"""Nets as Sonnet modules, which hold their weights in TensorFlow variables."""
