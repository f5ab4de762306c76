"""Exports PyTorch's operator samples and small Transformers models, and compares Inlay with PyTorch."""
