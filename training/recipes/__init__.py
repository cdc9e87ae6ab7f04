"""The recipes. Each is a model, a sampler and a loss for the one trainer."""
