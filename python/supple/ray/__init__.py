"""Batch inference with Ray Data, and serving with Ray Serve. Ray is imported when first used."""

from supple.ray._batching import Batching
from supple.ray._data import predict
from supple.ray._serve import deployment, serve

__all__ = ["Batching", "deployment", "predict", "serve"]
