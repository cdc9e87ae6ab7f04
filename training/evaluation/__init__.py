"""Measuring a face model. Nothing here needs torch."""
