"""Binding a problem to nets, unrolling them, and training the nets."""
