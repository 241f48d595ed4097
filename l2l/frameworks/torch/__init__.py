"""l2l's nets in PyTorch."""
