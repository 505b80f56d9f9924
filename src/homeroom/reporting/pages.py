"""Self-contained HTML pages.

A template is found by its file name in the `templates` folder of any package of Homeroom, so names must be unique.
It extends `base.html` and fills the blocks `title` and `body`, and `style` for rules of its own.
"""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context


def render(template_name: str, **context: object) -> str:
    """Every value is escaped unless it is `Markup`. `lang` sets the page's language, which is English by default."""
    return _environment().get_template(template_name).render({"lang": "en"} | context)


def is_page(path: Path) -> bool:
    """Whether `render` made this file."""
    with path.open("rb") as file:
        return b'<meta name="generator" content="Homeroom">' in file.read(256)


@cache
def _environment() -> Environment:
    folders = sorted(Path(__file__).parent.parent.glob("*/templates"))
    made = Environment(
        loader=FileSystemLoader(folders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.filters["task_name"] = pass_context(lambda context, name: context["say"].task(name))
    made.filters["number"] = lambda value: f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return made
