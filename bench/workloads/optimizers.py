"""ONNX Runtime's graph optimisers. As a script, it takes the file to write, a file and a form."""

import sys


def for_transformers(source: str, output: str) -> None:
    from onnxruntime.transformers import optimizer

    optimizer.optimize_model(source, model_type="bert").save_model_to_file(output)


def extended(source: str, output: str) -> None:
    import onnx
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = output
    # From a path, the new file would refer to the old one's external data.
    model = onnx.load(source).SerializeToString()
    onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


if __name__ == "__main__":
    {"transformers": for_transformers, "extended": extended}[sys.argv[3]](sys.argv[2], sys.argv[1])
