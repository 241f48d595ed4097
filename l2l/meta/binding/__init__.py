"""Turns a callable problem into variables, a reset and a loss."""
