"""Libraries that import `onnxruntime`, run as they are on ONNX Runtime and on Supple."""
