"""Turns a spec into its variants."""
