"""Supple on a GPU, in float16, beside PyTorch. It runs in the environment that exports the models."""
