"""Fused CPU code for the nets: stacks of small layers on many coordinates, and HorizonMLP's passes over a tensor."""
