"""The export commands."""

import typer

app = typer.Typer()
