"""Runs onnxruntime-genai's model builder. It needs requirements-genai.txt on its path."""

import runpy

# PyTorch needs its own C++ library, and onnxruntime-genai would load the system's older one first.
import torch  # noqa: F401

runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__", alter_sys=True)
