"""Each net's maths, written once for TensorFlow, PyTorch and JAX. Nothing here imports any of them."""
