"""What the package knows of NumPy, PyTorch, JAX and the trainers, which it imports only on use."""
