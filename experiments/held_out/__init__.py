"""The optimizers' test losses on PyTorch tasks."""
