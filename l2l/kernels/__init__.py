"""Fused CPU code for stacks of small layers that are applied to many coordinates."""
