"""The review commands."""

import typer

app = typer.Typer()
