"""The steward commands."""

import typer

app = typer.Typer()
