"""Seeded random mixtures of the ways to write a file, and of damage to one."""

import csv
import io
import random
from pathlib import Path

import numpy as np
import pytest

from a3c_envs.prices import PriceError

HEADERS = {
    "Date,Open,High,Low,Close,Volume": "cp1252",
    "Datum,Eröffnung,Hoch,Tief,Schlusskurs,Stücke": "cp1252",
    "Дата,Откр.,Макс.,Мин.,Цена,Объём": "cp1251",
    "日付,始値,高値,安値,終値,出来高": "cp932",
}
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y%m%d", "%b %d, %Y", "%d-%b-%y", "%m/%d/%y"]
CLOCKS = [" %H:%M", " %H:%M:%S+09:00", " %I:%M %p"]


@pytest.mark.parametrize("seed", range(200))
def test_any_spelling_reads_like_a_clean_file(read, seed):
    pick, rng = random.Random(seed), np.random.default_rng(seed)
    days = np.busday_offset("1995-01-02", pick.randrange(7000) + np.arange(30)).astype("datetime64[us]")
    spelling = pick.choice(DATES)
    if pick.random() < 0.4:
        days = (days[:, None] + np.array([570, 720, 900], "timedelta64[m]")).ravel()
        spelling += pick.choice(CLOCKS)
    close = pick.choice([5, 990, 40000]) * np.exp(rng.normal(0, 0.01, len(days)).cumsum())
    prices = np.round(close[:, None] * [0.995, 1.01, 0.99, 1], 2)
    volume = rng.integers(1, 10**7, len(days))
    point, thousands = pick.choice([(".", ""), (".", ","), (",", "."), (",", " "), (".", "'")])
    marks = str.maketrans({".": point, ",": thousands})
    header, code_page = pick.choice(list(HEADERS.items()))
    rows = [
        [day.strftime(spelling), *(f"{price:,.2f}".translate(marks) for price in bar), f"{n:,}".translate(marks), "1"]
        for day, bar, n in zip(days.tolist(), prices, volume, strict=True)
    ][:: pick.choice([1, -1])]
    is_in_capitals = pick.choice([False, True])
    rows.insert(0, [*(header.upper() if is_in_capitals else header).split(","), "Prev Close"])
    order = pick.sample(range(7), 7)
    rows = [[row[column] for column in order] for row in rows]
    rows = pick.choice([[], [["Prices, daily"], ["Exported", "2024-01-31"], []]]) + rows
    rows += pick.choice([[], [[], ["Source: the exchange, 2024"]]])
    out = io.StringIO()
    quoting, line_end = pick.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]), pick.choice(["\n", "\r\n", "\r"])
    csv.writer(out, delimiter=pick.choice(",;\t|"), quoting=quoting, lineterminator=line_end).writerows(rows)

    encoding = pick.choice(["utf-8", "utf-8-sig", "utf-16", code_page])
    data = out.getvalue().encode(encoding)
    try:
        complaint = " ".join(read(data)[0].warnings)
    except PriceError as error:
        complaint = str(error)
    # Capitals in an old code page are too unlike any language to be recognised for certain.
    assert not complaint or (encoding == code_page and is_in_capitals and "data.encoding" in complaint)
    (series,) = read(data, encoding=encoding if complaint else None)

    np.testing.assert_array_equal(series.times, days)
    np.testing.assert_array_equal(np.c_[series.open, series.high, series.low, series.close], prices)
    np.testing.assert_array_equal(series.volume, volume)
    assert series.warnings == ()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("path", sorted((Path(__file__).parent / "files").glob("*.csv")), ids=lambda path: path.stem)
def test_damage_gives_sound_bars_or_a_message(read, path):
    pick = random.Random(path.name)
    for _ in range(30):
        data = bytearray(path.read_bytes()[: pick.choice([None, pick.randrange(400)])])
        for _ in range(pick.randrange(4)):
            at = pick.randrange(pick.choice([150, len(data) + 1]))
            data[at : at + pick.randrange(12)] = pick.choice([b"", b",", b'"', b"\n", b"\xff", b"-", b"9" * 20, b" "])
        try:
            prices, message = read(bytes(data)), "x.csv"
        except PriceError as error:
            prices, message = [], str(error)
        assert "x.csv" in message
        for series in prices:
            assert (series.times[1:] > series.times[:-1]).all()
            bars = np.c_[series.open, series.high, series.low, series.close]
            assert len(bars) == len(series.times) > 0
            assert (np.isfinite(bars) & (bars > 0)).all()
