"""`replay`, `select` and `calibrate` read a file alike: as the clean one, or not at all."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from streamconf_connectors.service import publishing

FIRST = datetime(2024, 3, 1, tzinfo=UTC)
DAYS = [FIRST + timedelta(days=n) for n in range(45)]
KEYS = ["=1+1", "<script>", "007", "Genève"]
HEADER = "day,store,forecast,promo,units_sold\n"


def log(spell):
    """`spell` is a pattern, or a function of the day."""
    return HEADER + "".join(
        f"{spell(day) if callable(spell) else day.strftime(spell)},{KEYS[n % 4]},"
        f"{n * 7 % 31}.5,{n % 2},{n * 7 % 31 + n % 5}.25\n"
        for n, day in enumerate(DAYS)
    )


CLEAN = log("%Y-%m-%d")
FULL_WIDTH = {ord(digit): 0xFF10 + int(digit) for digit in "0123456789"}


@pytest.fixture(params=["replay", "select", "calibrate"])
def read(request, command, monkeypatch):
    """What the command makes of a file's content: its error, and its result."""
    sent = []
    monkeypatch.setattr(publishing, "publish_warm_start", lambda _, records: sent.append(records))
    logged = "--prediction forecast --actual units_sold --key store"
    flags, output = {
        "replay": (f"{logged} --delay 0 --method split --out out", "intervals.csv"),
        "select": ("--target units_sold --method gcv --out out", "model.json"),
        "calibrate": (f"{logged} --name unused --bootstrap-servers 127.0.0.1:1", None),
    }[request.param]

    def run(content, *more):
        Path("log.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        done = command(request.param, "log.csv", "--time", "day", *flags.split(), *more, out="out")
        if done.error:
            return done.error, None
        return None, (done.out / output).read_bytes() if output else sent.pop()

    return run


def test_these_give_the_clean_result(read):
    saved = {
        "month first with dots": [log("%m.%d.%Y")],
        "year first with dots": [log("%Y.%m.%d")],
        "named zone": [log("%Y-%m-%d 09:00:00 Asia/Tokyo")],
        "title with the names": ["day, store, forecast, units sold\n" + CLEAN],
        "joined words": [CLEAN.replace("units_sold", "UnitsSold")],
        "mark despite --encoding": ["\ufeff" + CLEAN, "--encoding", "utf-8"],
        "full-width digits": [re.sub(r"\d+\.25", lambda m: m[0].translate(FULL_WIDTH), CLEAN)],
    }
    clean = read(CLEAN)
    assert clean[1]
    assert [name for name, arguments in saved.items() if read(*arguments) != clean] == []


def test_the_message_names_the_option_that_gives_the_clean_result(read):
    clean = read(CLEAN)
    for content, option in [
        (log(lambda day: (day - FIRST).days + 45352), "--time-format excel"),
        (log(lambda day: int(day.timestamp()) * 10**6), "--time-format us"),
        (log("%y%m%d"), "--time-format %y%m%d"),
        (log("%Y%m%d%H"), "--time-format %Y%m%d%H"),
        (log("%Y%m%d%H%M%S"), "--time-format %Y%m%d%H%M%S"),
    ]:
        assert f"give {option}," in read(content)[0]
        assert read(content, *option.split()) == clean
    assert "--encoding" in read(CLEAN.encode("cp1252"))[0]
    assert read(CLEAN.encode("cp1252"), "--encoding", "cp1252") == clean


@pytest.mark.parametrize(
    ("spell", "cause"),
    [
        ("%Y-%m-%d 01:00:00 BST", "abbreviates its zone"),
        (lambda day: day.strftime("%d/%m/%Y" if day.month == 3 else "%m/%d/%Y"), "both orders"),
        (lambda day: day.strftime("%Y-%m-%d" if day.month == 3 else "%d/%m/%y"), "14 times cannot"),
        (lambda day: f"{day.timestamp() * 1000:.5E}", "has lost digits"),
    ],
    ids=["zone", "two orders", "two spellings", "rounded"],
)
def test_times_are_not_guessed_or_dropped(read, spell, cause):
    error, _ = read(log(spell))
    assert cause in error
    assert "--time-format" in error


@pytest.mark.parametrize("read", ["calibrate"], indirect=True)
def test_calibrate_keeps_keys_as_text(read):
    assert {record.key for record in read(CLEAN)[1]} == set(KEYS)
