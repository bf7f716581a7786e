"""The part of ONNX Runtime's tools that optimum needs to run a model."""
