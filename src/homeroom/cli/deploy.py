"""`provision`, `coordinator`, `edge` and `status`."""

import typer

app = typer.Typer()
