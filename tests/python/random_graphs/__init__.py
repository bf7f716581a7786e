"""Random ONNX graphs that are valid at every size, for checking the whole pipeline."""
