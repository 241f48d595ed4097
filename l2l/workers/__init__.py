"""Processes that do work for a driver, on this machine or on Ray."""

import l2l.sweep  # noqa: F401
