"""Embedding stored samples, in order to link people and to audit their labels."""
