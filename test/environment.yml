# What the tests of PyTorch's back end need, which `./dev setup` installs in .venv-torch.
dependencies:
  # This build is small; PyPI's brings several gigabytes of CUDA.
  - pytorch-cpu=2.13.0=*mkl*
  - pip
  - pip:
      - expecttest==0.3.0
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - pytest==9.2.0
      - pytest-xdist==3.9.0
