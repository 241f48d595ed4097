"""PyTorch problems as tasks. Nothing here loads TensorFlow."""
