"""Choosing the samples that a command works on."""
