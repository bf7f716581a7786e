"""Times Supple beside ONNX Runtime and OpenVINO. docs/performance.md describes the method."""

import os

# Both peers read these when they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
# NumPy's own threads would spin beside the contenders'.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
