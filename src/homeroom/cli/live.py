"""`watch` and `mark`."""

import typer

app = typer.Typer()
