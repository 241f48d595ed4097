"""Fused CPU code for the nets: stacks of small layers on many coordinates, and passes over one tensor."""
