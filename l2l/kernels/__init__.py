"""Fused CPU code for the nets: stacks of small layers on many coordinates, and the passes of a steered step."""
