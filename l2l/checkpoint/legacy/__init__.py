"""Readers of older formats: the original program's files, and what version 1 of each of ours stored."""
