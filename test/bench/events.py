"""One wide, skewed table of web events: 20 million rows at scale 1, the same in every run."""

from pathlib import Path

import duckdb

from bench.suite import Suite, generated, own_queries

ROWS = 20_000_000

# chance(i, n) is uniform from 0 to 1. pick(i, n, size) is below `size`, about as Zipf's law has it.
MACROS = """
    CREATE MACRO chance(i, n) AS (hash(hash(i) + n::uhugeint) % 1000000007) / 1000000007;
    CREATE MACRO pick(i, n, size) AS floor(pow(size + 1, chance(i, n)))::bigint - 1;
    CREATE MACRO syllable(i, n) AS
        substr('bcdfgklmnprstvz', 1 + floor(chance(i, n) * 15)::int, 1)
        || substr('aeiou', 1 + floor(chance(i, n + 50) * 5)::int, 1);
    CREATE MACRO word(i) AS syllable(i, 1) || syllable(i, 2) || syllable(i, 3)
        || CASE WHEN i % 3 = 0 THEN syllable(i, 4) ELSE '' END;
    CREATE MACRO site(i) AS CASE WHEN i % 4 = 0 THEN 'www.' ELSE '' END || word(i)
        || ['.com', '.org', '.net', '.example'][1 + i // 4 % 4];
    CREATE MACRO address(host, page) AS 'https://' || site(host) || '/'
        || ['news', 'shop', 'forum', 'video', 'search', 'help'][1 + page % 6] || '/' || word(page)
        || CASE WHEN page % 5 < 3 THEN '/' || word(page // 7) || '?item=' || page ELSE '' END;
"""

# Each column's type and value. Rows are in the order of time, and a visit is a few events long.
COLUMNS = {
    "event_id": ("bigint", "(hash(i) >> 2)::bigint"),
    "happened_at": ("timestamp", "moment"),
    "day": ("date", "moment::date"),
    "site_id": ("int", "host"),
    "user_id": ("bigint", "(hash(person) >> 2)::bigint"),
    "region_id": ("int", "pick(person, 1, 5000)"),
    "client_ip": ("int", "(hash(person + visit % 2) >> 33)::int"),
    "browser": ("text", "word(pick(person, 2, 40)) || '/' || (90 + pick(person, 3, 30))"),
    "phone_model": ("text", "if(chance(person, 4) < 0.1, word(pick(person, 5, 150)), '')"),
    "screen_width": ("smallint", "320 + 32 * pick(person, 6, 70)"),
    "is_refresh": ("boolean", "chance(i, 7) < 0.07"),
    "is_download": ("boolean", "chance(i, 8) < 0.01"),
    "campaign_id": ("smallint", "if(chance(visit, 9) < 0.01, 1 + pick(visit, 10, 60), 0)"),
    "search_engine": ("smallint", "if(searched, 1 + pick(visit, 11, 90), 0)"),
    "search_phrase": (
        "text",
        "if(searched, word(phrase) || ' ' || word(phrase // 3) || ' ' || word(phrase // 50), '')",
    ),
    "url": ("text", "address(host, page)"),
    "title": ("text", "upper(word(host)) || ': ' || word(page // 2) || ' ' || word(page // 9)"),
    "referrer": (
        "text",
        "if(chance(visit, 12) < 0.8, address(pick(visit, 13, 200000), pick(visit, 14, 50000)), '')",
    ),
    "load_ms": ("int", "20 + pick(i, 15, 30000)"),
    "revenue": ("numeric(12,2)", "if(chance(i, 16) < 0.02, pick(i, 17, 100000) / 100, NULL)"),
}


def generate(rows: int, folder: Path) -> None:
    values = ", ".join(f"({value})::{kind} AS {name}" for name, (kind, value) in COLUMNS.items())
    with duckdb.connect() as connection:
        connection.execute(MACROS)
        connection.execute(
            f"""COPY (
                SELECT {values}
                FROM (SELECT i, i // 6 AS visit,
                             timestamp '2024-03-01' + to_seconds(i * 2678400 // {rows}) AS moment,
                             pick(i // 6, 20, 6000) AS host,
                             if(chance(i // 6, 21) < 0.3, pick(i // 6, 22, {rows // 5}),
                                floor(chance(i // 6, 23) * {rows // 5})::bigint) AS person,
                             pick(i // 2, 24, 300000) AS page,
                             chance(i // 6, 25) < 0.13 AS searched,
                             pick(i // 3, 26, {rows}) AS phrase
                      FROM range({rows}) AS numbers (i))
            ) TO ? (HEADER)""",
            [str(folder / "events.csv")],
        )


def prepare(scale: float, folder: Path) -> Suite:
    rows = round(ROWS * scale)
    return Suite(
        f"{rows:,} events",
        generated(folder / "events", lambda draft: generate(rows, draft)),
        {"events": ", ".join(f"{name} {kind}" for name, (kind, _) in COLUMNS.items())},
        [],
        own_queries("events.sql", folder / "events-queries"),
    )
