"""Lock a PyTorch stack for the hardware it will run on, and keep it that way."""

__version__ = "0.1.0"
