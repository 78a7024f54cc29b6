"""Test whether a function looks ahead: what it says of a bar must not change when the later bars are taken away.

Every function of the user's that reads market data is called through `checked_for_look_ahead`, and in no other way.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from a3c.errors import InputError
from a3c_envs.arrays import Floats, Rows

_SPREAD, _AT_CHANGES, _AT_LARGEST = 12, 6, 7
"""The numbers of histories that end anywhere, at some change of the values, and at each kind of largest change."""
_TOLERANCE = 1e-6
"""Differences up to this share of the values' mean size are put down to arithmetic, as that of float32."""


class Checked(NamedTuple):
    values: Floats
    fault: str | None
    """Why the values cannot be trusted, as words that follow the function's name. It is None if they passed."""


def checked_for_look_ahead(
    compute: Callable[[int], Floats],
    rows: Sequence[str],
    columns: Sequence[str],
    shortest: int = 1,
    stakes: Floats | None = None,
) -> Checked:
    """Compute the values from the whole history, and again from shortened ones.

    Args:
        compute: Takes a number of rows, and returns the `[rows, columns]` values that the function gives when it sees
            only that many. They are NaN where it gives none. It raises `InputError` if the function fails.
        rows: The name of each row, for the message.
        columns: The name of each column.
        shortest: The fewest rows to show the function.
        stakes: For each row, how much knowing the next one would be worth.
    """
    whole = compute(len(rows))
    tolerance = _TOLERANCE * np.abs(whole[~np.isnan(whole)]).sum() / max(np.count_nonzero(~np.isnan(whole)), 1)

    def differences(values: Floats, count: int) -> Rows:
        return np.argwhere(~np.isclose(values[:count], whole[:count], rtol=1e-9, atol=tolerance, equal_nan=True))

    counts, failures = _lengths(whole, shortest, stakes), []
    for count in counts:
        try:
            values = compute(count)
        except InputError as error:  # a model may need more bars than these to be fitted at all
            failures.append(error)
            continue
        # One later row is no fault, since `resample` dates an unfinished month by its end.
        if (~np.isnan(values[count:])).any(1).sum() > 1:
            fault = f"looks ahead: from the bars up to {rows[count - 1]} it gives values for later dates"
            return Checked(whole, f"{fault}, so it reads more than its argument")
        if len(changed := differences(values, count)):
            if len(differences(compute(len(rows)), len(rows))):
                fault = (
                    "gives other values each time, so it cannot be tested for looking ahead; seed its random numbers"
                )
                return Checked(whole, fault)
            row, column = map(int, changed[-1])
            before, after = (_shown(each[row, column]) for each in (values, whole))
            fault = f"looks ahead: for {columns[column]} on {rows[row]} it gives {before} from the bars up to"
            fault += f" {rows[count - 1]}, and {after} once it sees the later ones"
            if row == count - 1 and np.isnan(whole[row]).all():
                fault += ". A history cannot show that its last bar ends a month or a week; use resample for that"
            return Checked(whole, fault)
    if counts and len(failures) == len(counts):
        return Checked(
            whole, f"fails on every shortened history, so it cannot be tested for looking ahead ({failures[0]})"
        )
    return Checked(whole, None)


def _shown(value: float) -> str:
    return "nothing" if np.isnan(value) else f"{value:z.8g}"


def _lengths(whole: Floats, shortest: int, stakes: Floats | None) -> list[int]:
    """Choose the lengths of the histories to try, longest first.

    A function that peeks at one bar differs only on the last row of a history, and a rare signal only where it speaks.
    So some histories end where the values change, and some before the bars that are most worth knowing.
    """
    lasts = np.arange(max(shortest, 1) - 1, len(whole) - 1)
    if not len(lasts):
        return []
    changes = np.abs(np.diff(np.nan_to_num(whole), axis=0, prepend=0)).sum(1)[lasts]
    random = np.random.default_rng(0)  # the same function always gets the same answer
    chosen = [random.choice(part) for part in np.array_split(lasts, min(_SPREAD, len(lasts)))]
    chosen += [*random.permutation(lasts[changes > 0])[:_AT_CHANGES], *lasts[changes.argsort()[-_AT_LARGEST:]]]
    chosen += [] if stakes is None else [*lasts[stakes[lasts].argsort()[-_AT_LARGEST:]]]
    return sorted({int(last) + 1 for last in chosen}, reverse=True)
