"""Training and evaluation runs, from validated settings."""
