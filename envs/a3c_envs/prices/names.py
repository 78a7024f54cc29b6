# ruff: noqa: RUF001
"""The one table of column names. To add a language or a vendor, add its names here."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

# Within a role, an earlier name wins over a later one. Case, accents, spaces and punctuation do not count.
NAMES = {
    "en": {
        "date": "date, datetime, trade date, trading date, trading day, date time utc, dtyyyymmdd, local time, "
        "gmt time, open time, timestamp, time stamp utc, ts event, day, observation date, month, period, "
        "unix, unix time, unix timestamp, epoch",
        "time": "time, hour, time of day",
        "ticker": "ticker, symbol, ticker symbol, tic, ts code, code, secid, instrument, pair, stock, asset, "
        "security, isin, name",
        "open": "open, open price, opening price, opening, px open, first",
        "high": "high, high price, highest price, highest, px high, day high, max",
        "low": "low, low price, lowest price, lowest, px low, day low, min",
        "close": "close, close price, closing price, closing, close last, px last, last, last price, settle, "
        "settlement, settlement price, ltp, price, nav",
        "adj_close": "adj close, adjusted close, close adj, close adjusted, adj close price, adjusted close price, "
        "adjusted closing price, adjusted, adj price, adjusted price",
        "volume": "volume, tick volume, tickvol, vol, total volume, px volume, shares traded, "
        "total traded quantity, no of shares, quantity",
    },
    "de": {
        "date": "datum, handelstag, zeitstempel",
        "time": "uhrzeit, zeit",
        "ticker": "kürzel, wkn, wertpapier",
        "open": "eröffnung, eroeffnung, eröffnungskurs, eroeffnungskurs, eröffn, erster, erster kurs, erster preis",
        "high": "hoch, tageshoch, höchstkurs, hoechstkurs, höchst",
        "low": "tief, tagestief, tiefstkurs, tiefst",
        "close": "schlusskurs, schluss, schlusspreis, letzter, letzter kurs, letzter preis, zuletzt, kurs",
        "adj_close": "bereinigter schlusskurs, adj schluss, adj schlusskurs, schlusskurs bereinigt",
        "volume": "stücke, stuecke, stück, stückzahl, volumen",
    },
    "pl": {
        "date": "data, dzień",
        "time": "czas, godzina",
        "ticker": "walor, nazwa",
        "open": "otwarcie, kurs otwarcia",
        "high": "najwyższy, kurs maksymalny, maksimum, kurs max, maks",
        "low": "najniższy, kurs minimalny, minimum, kurs min",
        "close": "zamknięcie, kurs zamknięcia, ostatnio, cena",
        "adj_close": "zamknięcie skorygowane, skorygowane zamknięcie, skorygowany kurs zamknięcia",
        "volume": "wolumen, wolumen obrotu, wol",
    },
    "ru": {
        "date": "дата, дата торгов, дата и время",
        "time": "время",
        "ticker": "тикер, код, символ, инструмент",
        "open": "открытие, цена открытия, откр",
        "high": "максимум, максимальная цена, макс цена, макс",
        "low": "минимум, минимальная цена, мин цена, мин",
        "close": "закрытие, цена закрытия, закр, последняя, посл, цена",
        "adj_close": "скорректированная цена закрытия, скорр закрытие, скорр цена закрытия",
        "volume": "объём, объём торгов",
    },
    "ja": {
        "date": "日付, 日付け, データ日付, 年月日, 日時, 取引日",
        "time": "時刻",
        "ticker": "銘柄コード, コード, ティッカー, 銘柄, 銘柄名",
        "open": "始値, 寄付",
        "high": "高値",
        "low": "安値",
        "close": "終値, 引値, 基準価額",
        "adj_close": "調整後終値, 終値調整値, 調整済み終値",
        "volume": "出来高, 売買高",
    },
    "ko": {
        "date": "일자, 날짜, 거래일, 거래일자, 기준일자, 년월일, 일시",
        "time": "시간, 시각",
        "ticker": "종목코드, 티커, 종목, 종목명",
        "open": "시가",
        "high": "고가",
        "low": "저가",
        "close": "종가, 현재가",
        "adj_close": "수정종가, 수정주가",
        "volume": "거래량",
    },
    "zh": {
        "date": "日期, 交易日期, 交易日, 交易时间",
        "time": "时间, 時間",
        "ticker": "股票代码, 证券代码, 代码, 股票代號, 證券代號, 代號, 代碼, 名称, 名稱",
        "open": "开盘价, 开盘, 開盤價, 開盤, 开市, 開市",
        "high": "最高价, 最高, 最高價, 高",
        "low": "最低价, 最低, 最低價, 低",
        "close": "收盘价, 收盘, 收盤價, 收盤, 收市, 收市價",
        "adj_close": "复权收盘价, 后复权收盘价, 前复权收盘价, 收盘价后复权, 收盘价前复权, 调整后收盘价, 還原收盤價",
        "volume": "成交量, 成交股數, 交易量",
    },
}
DECIMAL_MARKS = {"de": ",", "pl": ",", "ru": ",", "ja": ".", "ko": ".", "zh": "."}
ROLES = tuple(NAMES["en"])
PRICE_ROLES = ("open", "high", "low", "close", "adj_close")

_UNITS = re.compile(r"\(.*?\)|\[.*?\]|^\d[a-z]?\. |[\s_,]+(in )?(usdt?|eur|gbp|chf|pln|rub|jpy|krw|cny|inr|руб)\W*$")
_NOT_A_LEVEL = re.compile(r"%|\b(prev|previous|prior|change|chg|pct|return|returns|lag|log|sma|ema|ma|avg)\b")
_LOOSE = 1000


class Name(NamedTuple):
    role: str
    rank: int
    """Lower is the better claim to the role."""
    language: str


def plain(name: str) -> str:
    """Only the letters and digits, in lower case and without accents."""
    folded = unicodedata.normalize("NFKD", name.casefold().replace("ł", "l"))
    return "".join(filter(str.isalnum, folded))


def _index() -> dict[str, Name]:
    index: dict[str, Name] = {}
    for language, roles in NAMES.items():
        for role, names in roles.items():
            for rank, name in enumerate(names.split(", ")):
                index.setdefault(plain(name), Name(role, rank, language))
    return index


_INDEX = _index()


@lru_cache(maxsize=4096)
def role_of(header: str) -> Name | None:
    """What a column of this name holds. A name with a unit, as in `Close (USD)`, ranks below every exact one."""
    header = unicodedata.normalize("NFKC", header).casefold().strip()
    if _NOT_A_LEVEL.search(header):
        return None
    if exact := _INDEX.get(plain(header)):
        return exact
    loose = _INDEX.get(plain(_UNITS.sub("", header)))
    if loose is None and re.fullmatch(r"volume[ _]\w+", header):
        loose = _INDEX["volume"]
    return loose and loose._replace(rank=loose.rank + _LOOSE)


def split_ticker(header: str) -> tuple[str, Name] | None:
    """The two halves of `AAPL.Close`, `Close_AAPL` or `('Close', 'AAPL')`."""
    halves = []
    for gap in re.finditer(r"[\s_.:,|-]+", header):
        left, right = (half.strip("()'\" ") for half in (header[: gap.start()], header[gap.end() :]))
        for ticker, name in ((left, right), (right, left)):
            found = role_of(name)
            if not found or found.rank >= _LOOSE or found.role not in (*PRICE_ROLES, "volume"):
                continue
            if re.fullmatch(r"\S+", ticker) and not _NOT_A_LEVEL.search(ticker.casefold()):
                halves.append((ticker, found))
    # The shortest ticker leaves the longest name: `AAPL_Adj_Close` is not the close of `AAPL_Adj`.
    return min(halves, key=lambda half: len(half[0]), default=None)
