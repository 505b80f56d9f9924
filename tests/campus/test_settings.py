import re
import tomllib

import pytest

from homeroom.campus.draft import draft_settings
from homeroom.campus.loading import find_settings, load_campus
from homeroom.campus.settings import Settings, parse_settings
from homeroom.errors import HomeroomError

ROWS = """time,学号,gender,co2,"a.b ""c""\",course,label
2026-03-02,7,F,800,1234.5,Latin,fail
2026-03-03,8,M,900,17,Art,pass
"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timzone = 'UTC'", "unknown setting `timzone`. Did you mean 'timezone'"),
        ("[tasks.t.columns.x]\nrnage = [0, 1]", "`tasks.t.columns.x.rnage`. Did you mean 'range'"),
        ("[privacy]\nzzz = 1", "settings here are epsilon"),
        ("[tasks.t]\nkind = 'clasification'", "Did you mean 'classification'"),
        ("[tasks.t]\nignore = 'x'", "should be a list"),
        ("[tasks.t]\nclasses = ['a', 'b']", "add kind"),
        ("[tasks.t]\nlabel = 'x'\nperson = 'X'", "two roles"),
        ("[tasks.t.columns.x]\nrange = [2, 1]", "low below high"),
        ("timezone = 'Mars'", "`timezone` = 'Mars': name a time zone"),
        ("encoding = 'hex'", "name an encoding"),
        ("timezone = UTC", "not valid TOML.*line 1"),
    ],
)
def test_a_bad_setting_is_named_with_its_mend(write, text, message):
    with pytest.raises(HomeroomError, match=f"homeroom.toml.*{message}"):
        find_settings(write({"homeroom.toml": text}))


def test_given_settings_come_before_the_campuses_and_those_before_the_default(write):
    folder, default = write({"homeroom.toml": "\ufefftimezone = 'Asia/Shanghai'"}), Settings(timezone="Asia/Tokyo")
    assert find_settings(folder, {"timezone": "Europe/Paris"}, default).timezone == "Europe/Paris"
    assert find_settings(folder, None, default).timezone == "Asia/Shanghai"
    assert find_settings({}, None, default) == default
    with pytest.raises(HomeroomError, match=r"Cannot read .*absent\.toml"):
        find_settings(folder, folder / "absent.toml")


def test_a_draft_changes_nothing_and_publishes_no_value_until_confirmed(write):
    folder = write({"a/t.csv": ROWS, "b/t.csv": ROWS, "a/u.csv": "x,label\n1,0\n"})
    text = draft_settings(folder).text
    drafted = tomllib.loads(text)
    assert not re.search("Latin|fail'|'F'|1234", str(drafted))
    assert load_campus(folder, parse_settings(drafted, "draft")).schema == load_campus(folder, Settings()).schema

    confirmed = re.sub(r"(?m)^# (?!unit )(?=(\w+|\".*\") = )", "", text)
    task = load_campus(folder, parse_settings(tomllib.loads(confirmed), "draft")).schema.tasks["t"]
    assert (task.classes, task.groups, task.categories[0].values) == (("fail", "pass"), ("F", "M"), ("Art", "Latin"))


def test_a_draft_keeps_existing_settings_and_lists_each_rooms_problems(write):
    existing = "holidays = [2026-10-01]\n[privacy]\nepsilon = 2\n[tasks.t]\nkind = 'classification'\nlabel = 'label'"
    folder = write({"homeroom.toml": existing, "a/t.csv": ROWS, "b/t.csv": "", "c/t.csv": ROWS.replace("800", "high")})
    draft = draft_settings(folder)
    drafted = parse_settings(tomllib.loads(draft.text), "draft")
    assert drafted.privacy.epsilon == 2 and drafted.holidays and drafted.tasks["t"].classes is None
    assert '# classes = ["fail", "pass"]' in draft.text
    assert {note.room for note in draft.notes if "t.csv" in note.text} == {"b", "c"}
