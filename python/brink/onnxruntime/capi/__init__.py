"""The modules inside ONNX Runtime that other packages import."""
