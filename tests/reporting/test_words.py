import re
from pathlib import Path
from string import Formatter

import pytest

import homeroom
from homeroom.campus.schema import Category, Task
from homeroom.campus.settings import PrivacySettings, TrainingSettings
from homeroom.experts import recipe_for
from homeroom.reporting.words import Words, phrases

SOURCE = Path(homeroom.__file__).parent
TASK = Task(name="t", categories=(Category(name="who"), Category(name="app", values=("a", "b"))))


def fields(text):
    return {(name, form) for _, name, form, _ in Formatter().parse(text) if name}


def test_every_phrase_has_chinese_with_the_same_values():
    for section in phrases().values():
        for name, forms in section.items():
            assert fields(forms["zh"]) == fields(forms["en"]) >= fields(forms.get("one", "")), name
            has_words = re.search("[a-z]{4}", re.sub(r"\{.*?\}", "", forms["en"]))
            assert re.search("[\u3001-\u9fff\uff00-\uffef]", forms["zh"]) or not has_words, name


def test_every_release_is_described():
    made = {name for privacy in (None, PrivacySettings()) for name in recipe_for(TrainingSettings(), privacy).turns}
    assert made <= set(phrases()["releases"])


def test_reasons_and_notes_are_worded_as_the_layers_below_word_them():
    """Rewording one there would silently leave it in English on a Chinese page."""
    layers = [
        path
        for name in ("api", "campus", "deploy", "episodes", "experts", "privacy", "scoring", "reporting")
        for path in (SOURCE / name).rglob("*.py")
    ]
    source = re.sub(r'"\s*\n\s*f?"', "", "".join(path.read_text(encoding="utf-8") for path in layers))
    source = " ".join(re.findall("[a-z]+", source.lower()))
    for section in ("reasons", "notes"):
        for name, forms in phrases()[section].items():
            # Many are put together from parts, so only runs of three words are sought.
            parts = [re.findall("[a-z]+", part.lower()) for part in re.split(r"\{\w+\}|[:,.]", forms["en"])]
            runs = [" ".join(part[at : at + 3]) for part in parts for at in range(len(part) - 2)]
            assert sum(run in source for run in runs) >= len(runs) / 2, name


@pytest.mark.parametrize(
    ("english", "chinese"),
    [
        ("co2_ppm is 2600.0, above the limit of 2000", "二氧化碳（ppm）为 2600，高于上限 2000"),
        (
            "like the known incidents; x is -1 (expected about 3), and fell too fast",
            "与已知的异常事件相似；x为 -1（预期约 3），下降过快",
        ),
        ("x has changed from about 19.5 to about 21", "x已从约 19.5 变为约 21"),
        ("x has stayed at 4 for good", "x已长期停在 4"),
        ("x has stayed at 4 for 9 readings", "x连续 9 条读数停在 4"),
        ('app is "b" (expected such as "a")', "应用为“b”（通常为“a”等）"),
        ("something new", "something new"),
    ],
)
def test_reasons_are_retold(english, chinese):
    assert Words("zh").retold(Words("zh").hidden(english, TASK)) == chinese


def test_the_values_of_an_undeclared_category_are_hidden_unless_asked_for():
    reason = 'who is "Li; "Wei"\n" (expected such as "Ann"); x is 1 (expected about 2)'
    assert Words("en").hidden(reason, TASK) == "who has an unusual value; x is 1 (expected about 2)"
    assert Words("en", show_ids=True).hidden(reason, TASK) == reason


def test_a_phrase_has_code_but_its_values_stay_text():
    said = Words("en")("gain.how", tasks="<b>`x`{0}")
    assert said.startswith("&lt;b&gt;`x`{0}: ")
    assert "<code>--test</code>" in said
