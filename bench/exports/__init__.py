"""Scripts that export models to ONNX. Each takes the file to write as its first argument."""
