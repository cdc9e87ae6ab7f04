"""The photos commands."""

import typer

app = typer.Typer()
