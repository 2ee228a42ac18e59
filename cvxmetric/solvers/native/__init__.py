"""The native solvers: interior-point methods in NumPy that read the data block by block."""
