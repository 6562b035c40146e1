"""Times products, attention and whole models in 16 bits on an NVIDIA GPU, beside PyTorch."""
