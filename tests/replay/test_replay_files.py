"""Files as people save them give the clean file's result, or a message that says what to do."""

import gzip
from pathlib import Path

import duckdb
import pytest

CLEAN = """\
id,store,made at,p,y
007,é,2020-04-03 10:00:00,1234.5,1200
008,é,2020-04-04 10:00:00,-2.25,3.5
009,b,2020-04-13 10:00:00,0.1,
010,b,2020-04-14 10:00:00,7,8.125
"""
FLAGS = "--id id --key store --time made_at --delay 0 --confidence-level 0.5"
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
EXPECTED = [
    "007,é,2020-04-03T10:00:00Z,p,1234.5,-inf,inf,1200.0,warming_up",
    "008,é,2020-04-04T10:00:00Z,p,-2.25,-36.75,32.25,3.5,key",
    "009,b,2020-04-13T10:00:00Z,p,0.1,-34.4,34.6,,pooled",
    "010,b,2020-04-14T10:00:00Z,p,7.0,-27.5,41.5,8.125,pooled",
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def dated(pattern):
    text = CLEAN
    for day in (3, 4, 13, 14):
        seconds = 1585735200 + (day - 1) * 86400
        text = text.replace(f"2020-04-{day:02} 10:00:00", pattern.format(day=day, seconds=seconds))
    return text


def assert_clean(run):
    assert [",".join(row.values()) for row in run.intervals] == EXPECTED
    assert run.rejected == []


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "negative in brackets": CLEAN.replace("-2.25", "(2.25)"),
    "trailing minus": EUROPEAN.replace("-2,25", "2,25-"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "title": "Sales, by store,,,\n\n" + CLEAN,
    "empty rows": HEADER + "\n,,,,\n  \n".join(ROWS),
    "header spelling": "ID , Store,Made_At,P,Y\n" + "".join(ROWS),
    "padding": CLEAN.replace(",", ", "),
    "NA": CLEAN.replace("0.1,", "0.1,NA"),
    "newest first": HEADER + "".join(reversed(ROWS)),
    "separate accent": CLEAN.replace("é", "e\u0301", 1),
    "offset": dated("2020-04-{day:02}T15:30:00+05:30"),
    "spaced offset": dated("2020-04-{day:02} 11:00:00 +0100"),
    "day first": dated("{day:02}/04/2020 10:00"),
    "month first": dated("4/{day}/2020 10:00:00 AM"),
    "month name": dated("{day} Apr 2020 10:00"),
    "epoch milliseconds": dated("{seconds}000"),
}


@pytest.mark.parametrize("name", SAME)
def test_same_result(replay, name):
    assert_clean(replay(SAME[name], FLAGS))


@pytest.mark.parametrize(
    ("content", "option"),
    [
        (dated("{seconds}"), ("--time-format", "s")),
        (dated("{day}/4/20 10h"), ("--time-format", "%d/%m/%y %Hh")),
        (CLEAN.encode("utf-16"), ("--encoding", "utf-16")),
    ],
    ids=["epoch seconds", "short year", "utf-16"],
)
def test_the_message_names_the_option_that_gives_the_same_result(replay, content, option):
    assert option[0] in replay(content, FLAGS).error
    assert_clean(replay(content, FLAGS, *option))


def test_an_ambiguous_date_is_not_guessed(replay):
    log = "t,p,y\n03/04/2020,1,2\n"
    assert (
        "'03/04/2020' may have the day or the month first"
        in replay(log, "--time t --delay 0").error
    )
    run = replay(log, "--time t --delay 0 --time-format %m/%d/%Y")
    assert run.column("time") == ["2020-03-04T00:00:00Z"]


@pytest.mark.parametrize(
    ("log", "as_point", "as_comma"),
    [('p,y\n"1,234",5\n', "1234.0", "1.234"), ("p;y\n1.234;5\n", "1.234", "1234.0")],
)
def test_an_ambiguous_number_is_not_guessed(replay, log, as_point, as_comma):
    assert "--decimal" in replay(log).error
    assert replay(log, "--decimal .").column("prediction") == [as_point]
    assert replay(log, "--decimal ,").column("prediction") == [as_comma]


@pytest.mark.parametrize("name", ["log.parquet", "log.jsonl", "log.jsonl.gz", "log.csv.gz"])
def test_formats(replay, name):
    Path("clean.csv").write_text(CLEAN, encoding="utf-8")
    duckdb.connect().execute(f"COPY (FROM 'clean.csv') TO '{name}'")
    assert_clean(replay(Path(name), FLAGS))


def test_a_path_is_no_pattern_and_no_partition(replay):
    folder = Path("store=it's [1]")
    folder.mkdir()
    Path("clean.csv").write_text(CLEAN, encoding="utf-8")
    duckdb.connect().execute("COPY (FROM 'clean.csv') TO 'log.parquet'")
    (folder / "other.parquet").write_bytes(Path("log.parquet").read_bytes())
    assert_clean(replay(Path("log.parquet").rename(folder / "*.parquet"), FLAGS, out=folder / "*"))


def test_a_column_name_is_only_text(replay):
    name = 'it\'s "a/b" ~ {x}; --'
    log = '{"p": 1, "y": 2, "it\'s \\"a/b\\" ~ {x}; --": "k"}\n'
    assert replay(log, "", "--key", name, name="log.jsonl").column("key") == ["k"]


def test_malformed_csv_lines_are_rejected_with_their_line(replay):
    run = replay(b"Title\np,y\n1,2\n3\n\n4,5,6\n7,\xe9\n8,9\n")
    assert run.column("prediction") == ["1.0", "8.0"]
    assert [(each["reason"], each["line"], each["original"]) for each in run.rejected] == [
        ("malformed", 4, "3"),
        ("malformed", 6, "4,5,6"),
        ("malformed", 7, "7,?"),
    ]


def test_malformed_json_lines_are_rejected_with_their_line(replay):
    log = b'{"p": 1}\n\n\xff\n{"p":\n[1]\n{"p": true}\n{"p": 2, "y": 3}\n'
    run = replay(log, name="log.jsonl")
    assert run.column("actual") == ["", "3.0"]
    assert [(each["reason"], each["line"]) for each in run.rejected] == [
        ("bad_number", None),
        ("malformed", 3),
        ("malformed", 4),
        ("malformed", 5),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv", "", "empty"),
        ("log.csv", "p,y\n", "no row"),
        ("log.csv", "p,y\n1,2,3\n", "Line 2: more fields"),
        ("log.csv", "p,p,y\n1,2,3\n", "2 columns are named 'p'"),
        ("log.csv", 'p,y\n1,2\n3,"4\n5,6\n', "line 3 opens a quote"),
        ("log.csv", "p,y\nhigh,2\n", "column 'p' holds no number"),
        ("log.csv", "p,y\n1e200,2\n", "every row was rejected"),
        ("log.csv.gz", gzip.compress(b"p,y\n" + b"1,2\n" * 9999, mtime=0)[:-12], "cannot read"),
        ("log.parquet", "p,y\n1,2\n", "cannot read"),
        ("log.json", '[{"p": 1, "y": 2}]', "not JSON Lines"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unusable_file_says_why(replay, name, content, message):
    assert message in replay(content, name=name).error
    assert not Path("out").exists()
