"""Saved nets as the optimizers of other frameworks."""
