"""Low-light and low-resolution variants of samples."""
