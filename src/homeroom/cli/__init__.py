"""The command line. It only parses and prints."""

import gc
import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from homeroom.cli import campuses, console, deploy, live, operations, paper, reports, rights, scoring, training
from homeroom.errors import HomeroomError

app = typer.Typer(
    help="Classrooms learn from each other's device data, while no pupil's data leaves its room.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks print local variables, which hold rows
)
for command in (
    campuses.init,
    training.train,
    scoring.score,
    training.refresh,
    scoring.evaluate,
    campuses.simulate,
):
    app.command()(command)
app.command("import")(campuses.import_files)
for group in (console, reports, paper, rights, live, deploy, operations):
    app.add_typer(group.app)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"homeroom {version('homeroom')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the release.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(100_000)  # imports make many objects and no garbage, and looking for it slows them by a fifth
    # Compiled local steps hold no rows and depend only on shapes, so later runs can use them again.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "homeroom"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    for stream in (sys.stdout, sys.stderr):  # a pipe on Windows has a code page, which may lack ε or Chinese
        if os.name == "nt" and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app()
    except HomeroomError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename or 'The system'}: {error.strerror or error}. Mend that, then try again.")
    finally:
        gc.freeze()  # or the interpreter would search all libraries' objects for garbage as it ends
