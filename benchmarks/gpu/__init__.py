"""The program in the GPU bundle. `docs/gpu-bundle.md` has the method.

All but `skeleton` runs on the GPU machine, so it keeps to Python 3.9, NumPy and PyTorch.
`torch_trainer` also needs what the generators do.
"""
