"""The settings that staff own: levels, routes and holidays."""

from collections.abc import Callable, Iterator
from datetime import date, timedelta
from typing import Any, NamedTuple

from django import forms
from django.http import HttpResponse

from homeroom.campus.names import key
from homeroom.campus.quantities import QUANTITIES, converted, with_declared_limits
from homeroom.campus.schema import Number, Task
from homeroom.campus.settings import UNDECLARED, Level, Route
from homeroom.console.editing import change_setting
from homeroom.console.visit import Visit, link
from homeroom.episodes import areas
from homeroom.episodes.problems import Problems, is_among
from homeroom.episodes.rules import LEVELS
from homeroom.errors import HomeroomError
from homeroom.live.destinations import recipients

_LONGEST_HOLIDAY = 100  # days


class Column(NamedTuple):
    task: Task
    number: Number

    @property
    def name(self) -> str:
        return f"{self.task.name}/{self.number.name}"

    def has(self, level: Level) -> bool:
        return is_among(self.number, (level.column,)) and key(level.task or self.task.name) == key(self.task.name)


class Listed(NamedTuple):
    level: Level
    label: str
    origin: str  # `own`, `default`, or `fixed` for a column's limits
    may_remove: bool = False


class LevelForm(forms.Form):
    column = forms.ChoiceField()
    side = forms.ChoiceField()
    value = forms.FloatField()
    minutes = forms.IntegerField(min_value=0, max_value=40_320, initial=20)
    readings = forms.IntegerField(min_value=1, max_value=100_000, initial=1)
    severity = forms.ChoiceField()


class RouteForm(forms.Form):
    to = forms.ChoiceField()
    problems = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)
    rooms = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)
    when = forms.ChoiceField()


class HolidayForm(forms.Form):
    first = forms.DateField(widget=forms.DateInput({"type": "date"}))
    last = forms.DateField(widget=forms.DateInput({"type": "date"}), required=False)


Change = Callable[[tuple[Any, ...]], list[Any]]


def settings(visit: Visit) -> HttpResponse:
    part, error = visit.request.POST.get("part"), None
    made = {
        name: form(visit, visit.request.POST if name == part and "remove" not in visit.request.POST else None)
        for name, form in _FORMS.items()
    }
    if visit.is_post:
        visit.require(part in _FORMS and part in visit.viewer.rights)
        removed, form = visit.request.POST.get("remove"), made[part]
        change = _removal(visit, part, removed) if removed else form.is_valid() and _ADDITIONS[part](visit, form)
        try:
            if change:
                change_setting(visit.site, part, change)
                visit.log(
                    part,
                    f"− {removed}"
                    if removed
                    else f"+ {', '.join(f'{k} = {v}' for k, v in form.cleaned_data.items() if v)}",
                )
                visit.school.refresh()
                return visit.done(link("settings"), "settings.saved")
        except HomeroomError as refused:
            error = str(refused)
    return visit.render(
        "settings.html",
        status=400 if visit.is_post else 200,
        error=error,
        made=made,
        levels=list(_levels(visit)),
        routes=visit.settings.episodes.routes,
        digest_hour=visit.settings.episodes.digest_hour,
        holidays=_stretches(visit.settings.holidays),
        spelt=_spelt,
    )


def _columns(visit: Visit) -> list[Column]:
    tasks = {(task.name, task.numbers): task for room in visit.school.rooms.values() for task in room.tasks.values()}
    declared = visit.settings.tasks
    found = {
        (task.name, number.name): Column(task, number)
        for task in tasks.values()
        for number in with_declared_limits(task, declared.get(task.name, UNDECLARED)).numbers
    }
    return sorted(found.values(), key=lambda one: (one.number.quantity is None, one.task.name))


def _owns(visit: Visit, column: Column) -> bool:
    return areas.of_column(column.task, column.number.name) in visit.viewer.areas(right="levels")


def _label(visit: Visit, column: Column) -> str:
    return visit.say.plain("page.colon").join((visit.say.task(column.task.name), visit.say.column(column.number.name)))


def _levels(visit: Visit) -> Iterator[Listed]:
    """Those in force for the viewer's columns. One that also covers another role's columns cannot be removed."""
    every, own = _columns(visit), visit.settings.episodes.levels
    for column in (column for column in every if _owns(visit, column)):
        label, number, fitting = _label(visit, column), column.number, [one for one in own if column.has(one)]
        for level in fitting:
            yield Listed(level, label, "own", all(_owns(visit, one) for one in every if one.has(level)))
        sides = {level.above is None for level in fitting}
        defaults = (one for one in LEVELS if one.column == number.quantity and (one.above is None) not in sides)
        yield from (Listed(level, label, "default") for level in defaults)
        severity = "urgent" if number.quantity == "heart-rate" else "today"
        for side, bound in zip(("below", "above"), number.limits or (), strict=False):
            if bound or not number.quantity:
                yield Listed(
                    Level.model_validate({"column": number.name, side: bound, "severity": severity}), label, "fixed"
                )


def _level_form(visit: Visit, given: Any) -> forms.Form:
    form, say = LevelForm(given), visit.say
    form.fields["column"].choices = [(one.name, _label(visit, one)) for one in _columns(visit) if _owns(visit, one)]
    form.fields["side"].choices = [(side, say.plain(f"settings.{side}")) for side in ("above", "below")]
    form.fields["severity"].choices = [(one, say.plain(f"status.{one}")) for one in ("today", "urgent", "note")]
    return form


def _route_form(visit: Visit, given: Any) -> forms.Form:
    form, say = RouteForm(given), visit.say
    form.fields["to"].choices = [(name, name.lower()) for name in recipients() if name == name.upper()]
    form.fields["problems"].choices = [
        (name, visit.wording.name(name)) for name in Problems(visit.settings.episodes).sent
    ]
    form.fields["rooms"].choices = [(name, name) for name in visit.school.rooms]
    form.fields["when"].choices = [(one, say.plain(f"settings.when_{one}")) for one in ("digest", "at_once", "urgent")]
    return form


def _new_level(visit: Visit, form: forms.Form) -> Change | None:
    """It takes the place of one on the same side at the same severity."""
    given = form.cleaned_data
    task, number = next(one for one in _columns(visit) if one.name == given["column"])
    if number.quantity:  # a slip such as 150 for 1,500 would raise an alert in every room
        low, high = (0, 45) if number.quantity == "temperature" else QUANTITIES[number.quantity].usual
        low, high = converted((low, high), "°C", "°F") if number.scale == "°F" else (low, high)
        if not low <= given["value"] <= high:
            form.add_error("value", visit.say.plain("settings.range", low=low, high=high))
            return None
    told = {name: given[name] for name in ("minutes", "readings", "severity")}
    level = Level.model_validate({"column": number.name, "task": task.name, given["side"]: given["value"]} | told)

    def place(one: Level) -> object:
        return one.column, one.task, one.above is None, one.severity

    return lambda levels: [*(one for one in levels if place(one) != place(level)), level]


def _new_route(visit: Visit, form: forms.Form) -> Change | None:
    given = form.cleaned_data
    when = {"digest": given["when"] == "digest", "severities": ["urgent"] * (given["when"] == "urgent")}
    route = Route.model_validate({name: given[name] for name in ("to", "problems", "rooms")} | when)
    return lambda routes: list(dict.fromkeys([*routes, route]))


def _new_holidays(visit: Visit, form: forms.Form) -> Change | None:
    first, last = form.cleaned_data["first"], form.cleaned_data["last"] or form.cleaned_data["first"]
    if not (0 <= (last - first).days < _LONGEST_HOLIDAY and 2000 <= first.year <= 2100):
        form.add_error("last", visit.say.plain("settings.stretch", n=_LONGEST_HOLIDAY))
        return None
    return lambda days: sorted({*days, *(first + timedelta(day) for day in range((last - first).days + 1))})


def _removal(visit: Visit, part: str, removed: str) -> Change:
    """By what the entry says, since its place may have changed meanwhile."""
    if part == "holidays":
        first, _, last = removed.partition(" ")
        return lambda days: [day for day in days if not first <= day.isoformat() <= last]
    if part == "levels":
        visit.require(
            all(one.may_remove for one in _levels(visit) if one.origin == "own" and _spelt(one.level) == removed)
        )
        visit.require(
            removed in (_spelt(one.level) for one in _levels(visit))
            or removed not in map(_spelt, visit.settings.episodes.levels)
        )
    return lambda listed: [one for one in listed if _spelt(one) != removed]


def _spelt(entry: Level | Route) -> str:
    return entry.model_dump_json(exclude_defaults=True)


def _stretches(days: tuple[date, ...]) -> list[tuple[date, date]]:
    found: list[tuple[date, date]] = []
    for day in sorted(set(days)):
        first = found.pop()[0] if found and (day - found[-1][1]).days == 1 else day
        found.append((first, day))
    return found


_FORMS: dict[Any, Callable[[Visit, Any], forms.Form]] = {
    "levels": _level_form,
    "routes": _route_form,
    "holidays": lambda _, given: HolidayForm(given),
}
_ADDITIONS = {"levels": _new_level, "routes": _new_route, "holidays": _new_holidays}
