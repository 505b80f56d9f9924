"""What time context made of some rows, and its part in their reasons."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from homeroom.campus.table import TIME, Table
from homeroom.experts.context import changes, series, tails
from homeroom.experts.context.context import STUCK, Context, Findings
from homeroom.experts.context.following import Lingering
from homeroom.scoring.timeline import Timeline
from homeroom.scoring.wording import CLEAR, Account, departure, named

# How a reading is said to depart, when it is below what was expected and when it is above.
_FOR_THE_HOUR = "too low for this hour", "too high for this hour"
_FOR_ANY_HOUR = "too low for any hour", "too high for any hour"
_FAST = "and fell too fast", "and rose too fast"


def steadied(line: Timeline, found: Findings, rows: np.ndarray | slice) -> Table:
    """These new rows as they would be without the lasting changes, and the change of clocks, since training.

    A time that training did not have, or had on another kind of day, is left out.
    """
    table, numbers, summer = line.table.take(rows), found.steadied[rows], line.summer[rows]
    moved = np.flatnonzero(((numbers != table.numbers) & ~np.isnan(numbers)).any(axis=0))
    columns = [pl.Series(table.task.numbers[column].name, numbers[:, column], nan_to_null=True) for column in moved]
    if summer.any() or not found.routine[rows].all():
        times = table.frame[TIME] + pl.Series(summer * 10**6).cast(pl.Duration("us"))
        columns.append(times.scatter(np.flatnonzero(~found.routine[rows]), None))
    return replace(table, frame=table.frame.with_columns(columns)) if columns else table


@dataclass(frozen=True)
class Trail:
    context: Context
    line: Timeline
    found: Findings
    lingering: Lingering

    def learnt(self) -> Table:
        return self.line.learnt()

    def steadied(self, rows: np.ndarray) -> Table:
        return steadied(self.line, self.found, rows)

    def told(self) -> dict[int, str]:
        return changes.told(self.context, self.found.changes, self.line.table)

    def accounts(self, rows: np.ndarray, by_row: Account) -> tuple[dict[str, Account], Account]:
        line, found, z = self.line, self.found, self.context.scale.compress(self.line.numbers)
        known = found.known[rows, None, None]
        hourly = np.where(known, np.array(_FOR_THE_HOUR, object), np.array(_FOR_ANY_HOUR, object))

        def account(name: str) -> Account:
            expected = self.context.scale.restore(z[line.new[rows]] - found.departures[name][rows])
            deviates = found.deviates[name][rows]
            return Account(np.nan_to_num(abs(deviates)), expected, hourly)

        level, slow = account("level"), account("shift")
        accounts = {"context-sustained": level, "context-apart": level, "context-shift": slow}
        for name in ("recent", "jump"):
            quick, departures = account(name), found.departures[name][rows]
            # Whether the reading itself moved, and not only the profile under it.
            fast = series.moves(line, z, name, rows) * np.sign(departures) > np.abs(departures) / 2
            sizes, expected = np.where(fast, quick.sizes, slow.sizes), np.where(fast, quick.expected, slow.expected)
            words = np.where(fast[:, :, None] & known, np.array(_FAST, object), hourly)
            accounts[f"context-{name}"] = Account(sizes, expected, words)
        # Of two readings that do not fit each other, the one that also left its device's own level is at fault.
        return accounts, by_row._replace(sizes=np.minimum(by_row.sizes, level.sizes))

    def reason(self, row: int, view: str, threshold: float) -> list[str] | None:
        numbers, values, repeats = self.line.table.task.numbers, self.line.table.numbers[row], self.found.repeats[row]
        if self.lingering.own[row] <= threshold and (source := self.lingering.sources[row]) != self.line.new[row]:
            return [self._earlier(source)]
        if view != STUCK:
            return None
        return [
            f"{numbers[column].name} has stayed at {values[column]:.6g} for {repeats[column] + 1} readings"
            for column in named(repeats / self.context.stills, 1)
        ]

    def _earlier(self, source: int) -> str:
        """Where only earlier rows make one an alert: the reading that departed most in the oddest of them."""
        context, line = self.context, self.line
        departures = np.nan_to_num([line.all_kept[what][source] for what in ("long", "short")])
        windows = zip(departures, ("level", "jump"), strict=True)
        sizes = np.abs([tails.deviates(one[None], context.tails[name]) for one, name in windows])
        if sizes.max() < CLEAR / 2:
            return "the readings were unusual shortly before"
        window, _, column = np.unravel_index(sizes.argmax(), sizes.shape)
        values, name = line.numbers[source], line.table.task.numbers[column].name
        expected = context.scale.restore(context.scale.compress(values) - departures[window])
        return f"{departure(name, 'was', values[column], expected[column])} shortly before"
