"""The Neural GPUs on binary addition."""
