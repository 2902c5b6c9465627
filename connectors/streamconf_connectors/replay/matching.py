"""Matching actuals to the predictions that they are for, and refusing tables that do not fit."""

from datetime import timedelta

from streamconf.errors import InputError
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.log_columns import LogColumns
from streamconf_connectors.replay.rows import ACCEPTED, Sources, time_text

_LEAST_MATCHED = 0.2
_WIDEST_ZONE_GAP, _LONGEST_PERIOD = timedelta(hours=14), timedelta(days=366)


def same(fields: list[str] | dict[str, str], left: str, right: str) -> str:
    """SQL for a join in which a blank key equals a blank key."""
    tests = (f"{left}.{name} IS NOT DISTINCT FROM {right}.{name}" for name in fields)
    return " AND ".join(tests) or "true"


def match_actuals(database: Database, log: LogColumns, sources: Sources) -> int:
    """Make `subjects` and `matched` from `actuals`. Returns how many no prediction is about.

    A subject is what one actual answers: a key at a moment, or an id. It goes by its first `row`.
    """
    fields = ", ".join(log.join_fields)
    database.execute(f"""
        CREATE TABLE subjects AS SELECT {fields}, min(row) AS row, min(time) AS predicted,
            count(*) AS predictions FROM {ACCEPTED} GROUP BY ALL
    """)
    if sources.actuals:
        for name, column in log.join_fields.items():
            if name != "target_time":
                types = (each.columns[column].type for each in (sources.table, sources.actuals))
                _respell(database, name, any("INT" in each or each == "DOUBLE" for each in types))
    database.execute(f"""
        CREATE TABLE matched AS
        SELECT given.*, row, predicted, predictions FROM (
            SELECT {fields}, label_time, min(source_row) AS source_row, min(actual) AS actual,
                max(actual) AS greatest FROM actuals GROUP BY ALL) AS given
        LEFT JOIN subjects ON {same(log.join_fields, "given", "subjects")}
    """)
    _refuse_disagreement(database, log, sources)
    if not sources.actuals:
        return 0
    _require_matches(database, log, sources)
    return int(database.execute("DELETE FROM matched WHERE row IS NULL").fetchall()[0][0])


def refuse_repeated_forecasts(database: Database, log: LogColumns, sources: Sources) -> None:
    fields = log.key_fields | {"time": str(log.time), "target_time": str(log.target_time)}
    listed = ", ".join(fields)
    hashes = f"SELECT count(*) - count(DISTINCT hash({listed})) FROM rows"  # quicker than text
    if one_row(database, hashes) == (0,):
        return
    found = database.execute(f"""
        SELECT min(row), max(row), count(*) OVER (), {_cells(fields, sources)} FROM {ACCEPTED}
        GROUP BY {listed} HAVING count(*) > 1 ORDER BY 1 LIMIT 1
    """).fetchone()
    if found:
        first, last, count, *cells = found
        raise InputError(
            f"a forecast is repeated: rows {first:,} and {last:,} both have "
            f"{_described(fields, cells)} ({count:,} such in all). Drop the repeats, or add the "
            "column that tells them apart to --key"
        )


def _respell(database: Database, name: str, is_typed_number: bool) -> None:
    """Spell the actuals' 7.0 as the predictions' 7, unless a table tells the two apart."""
    zeros = "0*" if is_typed_number else ""  # which a column of numbers has lost
    pattern = rf"^{zeros}(-?\d+)(\.0+)?$|^([\d-]{{10}}) 00:00:00$"
    spellings = rf"""SELECT regexp_replace({name}, '{pattern}', '\1\3') AS plain,
        min({name}) AS spelling FROM (SELECT DISTINCT {name} FROM TABLE_NAME)
        GROUP BY plain HAVING count(*) = 1"""
    theirs, ours = (spellings.replace("TABLE_NAME", each) for each in ("actuals", "subjects"))
    database.execute(f"""
        UPDATE actuals SET {name} = wanted FROM (
            SELECT theirs.spelling AS found, ours.spelling AS wanted
            FROM ({theirs}) AS theirs JOIN ({ours}) AS ours USING (plain) WHERE found <> wanted)
        WHERE {name} = found
    """)


def _refuse_disagreement(database: Database, log: LogColumns, sources: Sources) -> None:
    if not one_row(database, "SELECT EXISTS (FROM matched WHERE actual < greatest)")[0]:
        return
    fields = log.join_fields | ({"label_time": log.label_time} if log.label_time else {})
    found = database.execute(f"""
        SELECT min(source_row), actual, {_cells(fields, sources)} FROM actuals SEMI JOIN (
            FROM matched WHERE actual < greatest ORDER BY source_row LIMIT 1) AS first
        ON {same(fields, "actuals", "first")} GROUP BY ALL ORDER BY 1 LIMIT 2
    """).fetchall()
    (row, value, *cells), (other_row, other_value, *_) = found
    advice = "Keep one" if log.label_time else "If one revises the other, give --label-time"
    if not log.has_actuals:
        advice += ". If they are about different things, give the --key or --id that says so"
    raise InputError(
        f"actuals disagree, and no time orders them: for {_described(fields, cells)}, row "
        f"{row:,} has {value!r} and row {other_row:,} has {other_value!r}. {advice}"
    )


def _require_matches(database: Database, log: LogColumns, sources: Sources) -> None:
    """Few matches on one side are normal: a long history of actuals, or a sample of labels."""
    is_due = is_in_range = "true"
    if log.target_time:
        is_due = "target_time <= (SELECT max(target_time) FROM matched)"
        is_in_range = "target_time >= (SELECT min(target_time) FROM subjects)"
    found, subjects, due, used, in_range = one_row(
        database,
        f"""SELECT count(DISTINCT row), (SELECT count(*) FROM subjects),
            (SELECT count(*) FROM subjects WHERE {is_due}), count(row),
            count(*) FILTER ({is_in_range}) FROM matched""",
    )
    if subjects and not (found and max(found / due, used / in_range) >= _LEAST_MATCHED):
        if one_row(database, "SELECT count(*) FROM matched") == (0,):
            raise InputError(f"the actuals have no usable value of {log.actual!r}")
        extent = f"almost nothing ({used:,} actuals have a prediction)" if found else "nothing"
        raise InputError(f"the two tables match {extent}. {_cause(database, log, sources)}")


def _cause(database: Database, log: LogColumns, sources: Sources) -> str:
    fields = log.join_fields
    names = {name: column for name, column in fields.items() if name != "target_time"}
    known = f"subjects SEMI JOIN matched ON {same(names, 'subjects', 'matched')}"
    shares = f"SELECT (SELECT count(*) FROM {known}) / count(*) FROM subjects"
    unanswered = "(FROM subjects ANTI JOIN matched USING (row))"
    if not log.target_time or one_row(database, shares)[0] < 0.5:
        lost = f"subjects ANTI JOIN matched ON {same(names, 'subjects', 'matched')}"
        cells = _cells(names, sources)
        row, *ours = one_row(database, f"SELECT row, {cells} FROM {lost} ORDER BY row LIMIT 1")
        text = f"left(lower(concat_ws(' ', {', '.join(names)})), 200)"
        other_row, *theirs = database.execute(
            f"""SELECT source_row, {cells} FROM matched WHERE row IS NULL
            ORDER BY jaro_similarity({text}, ?) DESC, source_row LIMIT 1""",
            [" ".join(filter(None, ours)).lower()[:200]],
        ).fetchall()[0]
        return (
            f"The {'keys' if log.target_time else 'ids'} seem to be spelled differently: row "
            f"{row:,} of the predictions has {_described(names, ours)}, and row {other_row:,} of "
            f"the actuals has {_described(names, theirs)}"
        )
    row, other_row, gap, other_time, *ours = one_row(
        database,
        f"""SELECT row, source_row, gap, {time_text("target_time + gap", sources.counts_steps)},
            {_cells(fields, sources)}
        FROM (SELECT ours.*, source_row, matched.target_time - ours.target_time AS gap
            FROM (FROM {unanswered} AS ours SEMI JOIN matched ON {same(names, "ours", "matched")}
                ORDER BY row LIMIT 1) AS ours
            JOIN matched ON {same(names, "ours", "matched")})
        ORDER BY abs(gap) LIMIT 1""",
    )
    distance = timedelta(milliseconds=abs(gap))
    cause = "The tables seem to cover different times"
    if not sources.counts_steps and distance <= _WIDEST_ZONE_GAP:
        cause = f"The time zone or offset seems to differ, by {distance}"
    elif not sources.counts_steps and distance <= _LONGEST_PERIOD:
        cause += ", or one dates a period by its start and the other by its end"
    return (
        f"{cause}: row {row:,} of the predictions has {_described(fields, ours)}, and the "
        f"nearest actual, in row {other_row:,}, is for {other_time}"
    )


def _cells(fields: dict[str, str], sources: Sources) -> str:
    return ", ".join(
        time_text(name, sources.counts_steps) if name.endswith("time") else name for name in fields
    )


def _described(fields: dict[str, str], cells: list[str | None]) -> str:
    pairs = zip(fields.values(), cells, strict=True)
    return ", ".join(f"{column} {cell or ''!r:.80}" for column, cell in pairs)
