"""Build CUDA Python packages for your GPU, and prove that the wheel holds code for it."""

__version__ = "0.1.0"
