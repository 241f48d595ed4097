"""Nets that run once for each tensor, and set the controls of a designed step."""
