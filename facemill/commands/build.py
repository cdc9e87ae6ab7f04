"""The build commands."""

import typer

app = typer.Typer()
