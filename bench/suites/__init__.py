"""The commands: `./dev bench NAME` runs the module of that name, with `_` in place of `-`.

A suite may import `harness` and `workloads`, but no other suite. It has two functions:

    def add_options(parser: argparse.ArgumentParser) -> None
    def run(args: argparse.Namespace, report: Report) -> None
"""

DEFAULT = "cpu"
SUITES = {
    "cpu": "models and operators beside ONNX Runtime, PyTorch and OpenVINO",
    "sweep": "small graphs of every operator family, with fixed and with named sizes",
    "drawn": "a hundred drawn graphs and five architectures, through Python and through C",
    "verify": "checks whole models against ONNX Runtime at several shapes; also --verify",
    "quantized": "quantised files beside ONNX Runtime and OpenVINO, and --precision",
    "files": "speech, detection, scikit-learn and optimised files beside ONNX Runtime",
    "generate": "tenweld.Generator beside onnxruntime-genai, and Whisper beside ONNX Runtime",
    "clients": "fastembed, Piper and RapidOCR, end to end, with and without Tenweld",
    "traced": "tenweld.jit beside NumPy and PyTorch",
    "snippets": "forty snippets of NumPy code through tenweld.jit, beside NumPy",
    "pytorch": "the back end of torch.compile, beside Inductor and eager PyTorch",
    "gradients": "the error and the time of gradients, beside PyTorch's",
    "scaling": "the time and the memory to compile ever larger graphs",
    "calls": "what a call costs apart from its kernels",
    "gpu": "single kernels through CUDA and OpenCL, beside PyTorch",
    "tensor-cores": "products, attention and models in 16 bits through CUDA, beside PyTorch",
    "gpu-models": "seventeen architectures in f16 through CUDA, beside torch.compile",
    "gpu-generate": "tenweld.Generator through CUDA, beside the memory's rate and transformers",
    "gpu-weights": "products with weights of 2, 4 and 8 bits through CUDA, beside cuBLAS",
}
