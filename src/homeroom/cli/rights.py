"""`audit` and `forget`."""

import typer

app = typer.Typer()
