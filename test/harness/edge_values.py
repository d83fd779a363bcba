"""Per SQL type, the values at which functions tend to go wrong, and a few plain ones."""


def around(*bits: int) -> list[str]:
    return [str(sign * 2**bit + step) for bit in bits for sign in (1, -1) for step in (0, -1)]


def words(text: str) -> list[str]:
    return text.split()


def items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


SMALL = words("0 1 -1 2 -2 3 7 -7 10 15 100")
FLOATS = words("0 -0 1 -1 0.5 1.5 -2.5 0.1 3 1e10 32767.5 2147483647.5 NaN Infinity -Infinity")
TIMESTAMPS = items(
    """2000-01-01, 1999-12-31 23:59:59.999999, 2024-02-29 13:45:12.345678, 2023-01-31 00:00:01,
    2021-01-03 12:00, 2024-12-30 08:30, 1969-07-20 20:17:40.5, 1900-01-01, 2100-12-31 23:30,
    2024-03-10 02:30, 2024-03-10 07:00, 2024-11-03 01:30, 2024-11-03 05:59:59, 2024-11-03 06:15,
    2018-11-04 00:00, 2018-11-04 03:00, 2011-12-30 12:00, 1883-11-18 12:01, 2500-07-04 10:00,
    0001-01-01, 0001-01-09, 0009-06-01, 0044-03-15 BC, 4714-11-25 BC, 99999-12-31, 294276-12-30,
    infinity, -infinity"""
)
TEXTS = [
    *words(r"a A b ab abc aBc ba a_c a%c % %b% _b_ a% %c \% a\ é É éa ß İ I 日本語 %本_ a,b,,c ,"),
    *["", " ", "a ", " a b  ", "abcdefghijkl", "abcdefghijklm", "ABCDEFGHIJKLMNOP@[`{ é", "a\t"],
    *["the quick brown fox jumps over the lazy dog, twice: " * 3, "%fox%lazy d_g%ce: ", "%og, t%"],
]

EDGE_VALUES: dict[str, list[str]] = {
    "boolean": ["true", "false"],
    "smallint": [*SMALL, "181", "182", "32767", "-32768"],
    "integer": [*SMALL, "31", "32", "32768", "46341", "-46341", "2147483647", "-2147483648"],
    "bigint": [*SMALL, "63", "3037000500", *around(31, 57, 62), str(2**63 - 1), str(-(2**63))],
    "real": [*FLOATS, *words("3e38 -3e38 1e-38 1e-45 16777217")],
    "double precision": [*FLOATS, *words("1e308 -1e308 1e-308 5e-324 1e39 710 -746 9.3e18")],
    "numeric": [
        *words("0 0.00 1 -1 1.0 1.5 1.50 -2.5 0.05 3 9999 10000 0.0001 12345.6789 32767.5 -0.5"),
        *around(57),
        *words("1441151880758558.71 379625062 0.333333333333333333 9007199254740993 1e-38 1e-39"),
        *words("1e20 1e38 1e39 1e400 1e-70 1e-1100 1.000000000000000000000000 NaN Inf -Inf"),
        *[str(2**127 - 1), str(-(2**127)), "9" * 20 + "." + "9" * 18],
    ],
    "money": words("0 1.50 -1.50 92233720368547758.07"),
    "oid": words("0 1 2147483648 4294967295"),
    '"char"': ["", "a", "b", r"\351"],
    "text": TEXTS,
    "character": TEXTS,
    "character varying": TEXTS,
    "bytea": [r"\x", r"\x00", r"\x0000", r"\x7f", r"\x80", r"\x" + "00" * 13, r"\x" + "ff" * 20],
    "uuid": ["0" * 32, "0" * 31 + "1", "8" + "0" * 31, "f" * 32],
    "date": items(
        """2000-01-01, 1999-12-31, 2024-02-29, 2023-01-31, 2021-01-03, 2024-12-30, 2018-11-04,
        2024-03-10, 1900-03-01, 0001-01-01, 0001-01-08, 0001-12-31 BC, 4714-11-24 BC, 100000-01-01,
        294276-12-31, 294277-01-01, 5874897-12-31, infinity, -infinity"""
    ),
    "time without time zone": words("00:00 12:34:56.789 24:00"),
    "timestamp without time zone": TIMESTAMPS,
    "timestamp with time zone": [
        time if "infinity" in time else f"{time} UTC" for time in TIMESTAMPS
    ],
    "interval": items(
        """0, 1 day, 24 hours, -1 day, 1 mon, 30 days, -13 mons, 1 year 2 mons 3 days 04:05:06.789,
        15 minutes, 1 day -1 microsecond, -2000 years, 178000000 years, 2147483647 days,
        2562047788 hours"""
    ),
    "mood": words("sad fine happy"),
}

CREATE_TYPES = "CREATE TYPE public.mood AS ENUM ('sad', 'fine', 'happy')"


def literal(value: str | None, sql_type: str) -> str:
    """In SQL "character" alone means char(1), and bpchar has no length."""
    text = "NULL" if value is None else "'" + value.replace("'", "''") + "'"
    return f"{text}::{'bpchar' if sql_type == 'character' else sql_type}"
