"""Turns a spec into its variants."""

import l2l.sweep  # noqa: F401
