"""Loaders, models, losses, recipes and evaluation."""
