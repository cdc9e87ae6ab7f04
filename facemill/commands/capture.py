"""The capture commands."""

import typer

app = typer.Typer()
