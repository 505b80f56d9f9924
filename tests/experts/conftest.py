import re
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[2] / "docs" / "extending.md"


@pytest.fixture(scope="session")
def examples():
    """The manual's extensions, registered. Its last block uses them."""
    *definitions, use = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    for code in definitions:
        exec(code, {"__name__": __name__})
    return use
