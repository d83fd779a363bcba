"""
Per result type, the shapes of expressions. {int} is an expression of that type, {T} one of the
result's, and all the {U} of a template are of any one type. The result of each depends neither on
the order of rows nor on the plan.
"""


def shapes(text: str) -> list[str]:
    return [shape.strip() for shape in text.split(";")]


ANY_TYPE = shapes(
    """CASE WHEN {bool} THEN {T} ELSE {T} END; CASE WHEN {bool} THEN {T} WHEN {bool} THEN {T} END;
    CASE {int} WHEN 1 THEN {T} WHEN {int} THEN {T} ELSE {T} END; coalesce({T}, {T});
    nullif({T}, {T})"""
)

SCALARS = {
    "int": shapes(
        """{int} + {int}; {int} - {int}; {int} * {int}; {int} / 3; {int} % 4; -{int}; abs({int});
        {int} / nullif({int}, 0); {int} / {int}; length({text}); strpos({text}, 'a'); {bool}::int;
        greatest({int}, {int}); least({int}, {int}, 3); {date} - {date}; {num}::int; {int} & 5;
        100 / {int}; 7 % ({int} - 1); {text}::int; cardinality({array});
        {int}::smallint + 0"""
    ),
    "big": shapes("{big} + {int}; {big} * {int}; {int}::bigint; {big} % 7; {big} - {big}"),
    "num": shapes(
        """{num} + {num}; {num} - {num}; {num} * {num}; {num} * (1 - {num}); {num} / 7; -{num};
        {num} / nullif({num}, 0); {int}::numeric; {big} * 0.5; round({num}, 1); trunc({num});
        abs({num}); extract(year FROM {date}); extract(hour FROM {instant}); {num}::numeric(20,3);
        extract(epoch FROM {time}); {num} % 2"""
    ),
    "float": shapes(
        """{float} + {float}; {float} * {float}; {float} / 4; {int}::float8; {num}::float8;
        -{float}; floor({float}); sqrt(abs({float})); date_part('dow', {time})"""
    ),
    "text": shapes(
        """{text} || {text}; lower({text}); upper({text}); substr({text}, 2); {char}::text;
        substring({text} FROM 1 FOR 2); left({text}, {int} % 9); trim({text}); {int}::text;
        replace({text}, 'a', 'xy'); split_part({text}, ' ', 2); md5({text}); {json} ->> 'a';
        regexp_replace({text}, '[ae]', '_'); to_char({date}, 'YYYY-MM'); {num}::text;
        {mood}::text"""
    ),
    "char": shapes("{text}::char(2); {char}::char(18)"),
    "bool": shapes(
        """{U} = {U}; {U} = {U}; {U} <> {U}; {U} < {U}; {U} <= {U}; {U} > {U}; {U} >= {U};
        {bool} AND {bool}; {bool} AND {bool}; {bool} OR {bool}; {bool} OR {bool}; NOT {bool};
        {U} IS NULL; {U} IS NOT NULL; {U} IS DISTINCT FROM {U}; {U} IS NOT DISTINCT FROM {U};
        {U} BETWEEN {U} AND {U}; {U} IN ({U}, {U}); {U} NOT IN ({U}, {U}); {bool} IS NOT TRUE;
        {int} IN (1, 2, 3, 5, 8, 100); {int} NOT IN (0, 4, 7, 10); {text} IN ('a', 'ab', '', NULL);
        {char} IN ('a', 'Ab', 'longer than this'); {num} IN (0, 1.5, 2, 7);
        {int} = ANY ({array}::int[]);
        {text} LIKE 'a%'; {text} NOT LIKE '%n%t%'; {char} LIKE '_b%'; {text} ILIKE '%A%';
        {text} ~ '^[a-l]'; {int} < {num}; {int} = {big}; {float} >= {int}; {date} <= {time};
        10 / {int} > 1; ({int}, {int}) IN ((1, 2), (3, {int}));
        {date} = {instant}; {char} = {text}; ({int}, {text}) < ({int}, {text})"""
    ),
    "date": shapes("{date} + {int} % 400; {time}::date; {instant}::date; least({date}, {date})"),
    "time": shapes(
        """{date} + {span}; {time} - {span}; date_trunc('month', {time}); {date}::timestamp;
        {instant} AT TIME ZONE 'Asia/Tokyo'; date_bin('6 hours', {time}, '2020-01-01')"""
    ),
    "instant": shapes("{instant} + {span}; date_trunc('day', {instant}); {time}::timestamptz"),
    "span": shapes("{time} - {time}; {span} + {span}; {span} * 2"),
    "mood": shapes("greatest({mood}, {mood})"),
    "json": shapes("to_jsonb({int}); {json} -> 'a'; jsonb_build_object('a', {text})"),
    "array": shapes("ARRAY[{int}, {int}]::int[]; {array} || {int}::int"),
}

EXTREMES = shapes("min({T}); max({T})")

# Those that also serve as window functions.
AGGREGATES = {
    "int": [*EXTREMES, "bit_or({int})"],
    "big": [*EXTREMES, *shapes("count(*); count(*); count({U}); sum({int}); sum({int})")],
    "num": EXTREMES
    + shapes(
        """sum({num}); sum({num}); sum({big}); avg({int}); avg({num}); avg({big});
        var_samp({int}); stddev_pop({num})"""
    ),
    "float": [*EXTREMES, "sum(({int} % 999)::float8)", "avg(({int} % 999)::float8)"],
    "bool": shapes("bool_and({bool}); bool_or({bool})"),
    "span": [*EXTREMES, "sum({span})"],
    **{name: EXTREMES for name in ("text", "char", "date", "time", "instant", "mood", "array")},
}

# Here {0} repeats the first expression.
GROUP_AGGREGATES = {
    "int": shapes(
        """mode() WITHIN GROUP (ORDER BY {int});
        percentile_disc(0.4) WITHIN GROUP (ORDER BY {int} DESC)"""
    ),
    "big": shapes("count(DISTINCT {U}); count(DISTINCT {U}); sum(DISTINCT {int})"),
    "num": shapes("avg(DISTINCT {int})"),
    "float": shapes("percentile_cont(0.5) WITHIN GROUP (ORDER BY {int})"),
    "text": shapes("string_agg({text}, ',' ORDER BY {0}); string_agg(DISTINCT {text}, ',')"),
    "array": shapes("array_agg({int} ORDER BY {0} DESC)"),
    "json": shapes("jsonb_agg({int} ORDER BY {0})"),
}

# Tied rows get one result from the first kind. The second needs an order without ties.
PEER_WINDOWS = {
    "big": shapes("rank(); dense_rank()"),
    "float": shapes("percent_rank(); cume_dist()"),
}
ROW_WINDOWS = {"big": ["row_number()"], "int": ["ntile(3)"]}
VALUE_WINDOWS = shapes(
    "lag({T}); lead({T}, 2); lag({T}, 1, {T}); first_value({T}); last_value({T}); nth_value({T}, 2)"
)
PEER_FRAMES = shapes(
    """; ; RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING;
    GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING; GROUPS 2 PRECEDING EXCLUDE GROUP;
    RANGE BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE TIES"""
)
ROW_FRAMES = shapes(
    """; ROWS UNBOUNDED PRECEDING; ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING;
    ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING; ROWS 3 PRECEDING EXCLUDE CURRENT ROW"""
)
