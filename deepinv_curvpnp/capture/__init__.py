"""What real captures have and the textbook model lacks: units, bars, transparency, clipping, inexact kernels."""
