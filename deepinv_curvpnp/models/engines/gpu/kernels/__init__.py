"""Triton kernels, each beside the function that launches it.

They take dense channels-last (B, C, H, W) tensors. No kernel is specialised on the batch or the image's size, so a new
size never waits for the compiler.
"""
