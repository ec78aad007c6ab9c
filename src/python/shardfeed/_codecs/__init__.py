"""The encoding and decoding that only Python's packages can do."""
