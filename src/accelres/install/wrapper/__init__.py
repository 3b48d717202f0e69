"""Carry out `accelres pip install` and `accelres uv pip install`."""
