"""The Triton engine. Its modules are imported only on demand, since Triton comes only with torch's CUDA builds."""
