"""Printing. Users' text is never read as markup."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager


def say(text: str = "", style: str | None = None) -> None:
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(text, style=style, soft_wrap=not console.is_terminal)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    grid = Table(*headers, box=box.SIMPLE_HEAD)
    for column in grid.columns:
        column.overflow = "fold"
    for row in rows:
        grid.add_row(*map(_cell, row))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    console.print(grid)


def notes(lines: Sequence[str], title: str = "Left out, or worth a look") -> None:
    if lines:
        say(f"\n{title}:", "bold")
    for line in lines:
        say(f"- {line}")


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """An observer that draws a bar for each stage, where there is a terminal to draw on."""
    from rich.console import Console
    from rich.progress import Progress, TaskID

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        stages: dict[str, TaskID] = {}
        waiting = bars.add_task("Reading", total=None)

        def observe(stage: str, done: int, steps: int) -> None:
            if stage not in stages:
                bars.update(waiting, visible=False)
                stages[stage] = bars.add_task(stage)
            bars.update(stages[stage], completed=done, total=steps)

        yield observe


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
