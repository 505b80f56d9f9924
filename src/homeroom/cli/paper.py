"""`reproduce`."""

import typer

app = typer.Typer()
