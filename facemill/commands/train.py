"""The train commands."""

import typer

app = typer.Typer()
