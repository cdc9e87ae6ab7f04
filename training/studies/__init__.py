"""The MSIDA and spectral studies."""
