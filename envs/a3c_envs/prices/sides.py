"""The words with which a table marks a position as long or short. They match the `plain` form of a cell."""

import re

SIDE_HEADER = re.compile(r"(position)?side|direction|longshort|ls|buysell|bs")
SHORT = re.compile(r"(short|sell|sold|sld)(short|sale|sell|toopen|toclose|position)?")
LONG = re.compile(r"(long|buy|bought|bot)(long|tocover|toopen|toclose|position)?|cash|margin|")
LETTERS = {"s": "short", "ss": "short", "l": "long", "b": "long"}
"""These count only under a `SIDE_HEADER`. Elsewhere, an S may stand for a stock."""
