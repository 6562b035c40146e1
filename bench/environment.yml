# The benchmark's peers, which `./dev bench` installs in .venv-bench.
dependencies:
  # This build uses MKL and is small; PyPI's brings several gigabytes of CUDA.
  - pytorch-cpu=2.13.0=*mkl*
  - torchvision=0.28.0=cpu*
  - matplotlib-base=3.10
  - scikit-learn=1.9.1
  - transformers=5.17.0
  - pip
  # conda-forge's ONNX Runtime trails its makers' own, and its onnxscript is too old for PyTorch.
  - pip:
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - onnxscript==0.7.2
      - openvino==2026.5.1
      - skl2onnx==1.20.0
