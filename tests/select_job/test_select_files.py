"""Files as people save them give the clean file's model, or a message that names the cause."""

import gzip
import re

import duckdb
import numpy as np
import pytest

from sales import sales

FRAME = sales()
CLEAN = FRAME.to_csv(index=False)
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
SAME = {
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "a title that names the columns": "y, day,,,,,\n\n" + CLEAN,
    "empty rows": HEADER + "\n,,,,,,\n".join(ROWS),
    "header spelling": "Day , price,size ,city,noise,other, Y\n" + "".join(ROWS),
    "NA": CLEAN.replace(",,", ",NA,").replace(",,", ",NaN,"),
    "newest first": HEADER + "".join(reversed(ROWS)),
    "day first": re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3/\2/\1", CLEAN),
    "columns in another order, and an index": FRAME.iloc[:, ::-1].to_csv(),
}


@pytest.mark.parametrize("name", SAME)
def test_same_model(select, name):
    assert select(SAME[name], "--time day").model_file == select(CLEAN, "--time day").model_file


def test_same_model_from_other_formats_and_in_any_order(select):
    clean = select(CLEAN).model_file
    duckdb.from_df(FRAME).write_parquet("data.parquet")
    assert select(None, name="data.parquet").model_file == clean
    for frame in (FRAME, FRAME.astype(str)):
        lines = frame.to_json(orient="records", lines=True)
        assert select(lines, name="data.jsonl").model_file == clean
    assert select(gzip.compress(CLEAN.encode()), name="data.csv.gz").model_file == clean
    assert select(FRAME.sample(frac=1, random_state=0)).model_file == clean


def test_ids_times_and_free_text_are_no_features(select):
    rows = np.arange(len(FRAME))
    frame = FRAME.assign(
        orderId=rows,
        index=rows,
        created_at=1_700_000_000 + rows,
        remark=[f"note {row}, thanks" for row in rows],
        tags='["a"]',
        blank="",
        same=1,
        region=FRAME.city,
    )
    run = select(frame, "--key region")
    assert run.model_file == select(FRAME.assign(blank="", same=1)).model_file
    assert {name: why.split(",")[0] for name, why in run.selection["left_out"].items()} == {
        "blank": "is empty",
        "created_at": "holds times",
        "day": "holds times",
        "index": "holds ids",
        "orderId": "holds ids",
        "remark": "holds text that seldom repeats",
        "same": "has only one value",
        "tags": "holds lists or objects",
    }
    trend = select(
        frame.assign(y=frame.y + rows), "--feature index --categorical region --key region"
    )
    assert (list(trend.model["coefficients"]), list(trend.model["categories"])) == (
        ["index"],
        ["region"],
    )


def test_numbers_that_are_codes_become_categories(select):
    code = np.arange(len(FRAME)) % 3
    frame = FRAME.assign(y=FRAME.y + 20 * (code == 1))
    lines = frame.assign(shop=code.astype(str)).to_json(orient="records", lines=True)
    for run, name, labels in [
        (select(frame.assign(shop_id=code)), "shop_id", "0 1 2"),
        (select(frame.assign(shop=[f"0{each}" for each in code])), "shop", "00 01 02"),
        (select(frame.assign(shop=code * 1.0), "--categorical shop"), "shop", "0 1 2"),
        (select(lines, name="data.jsonl"), "shop", "0 1 2"),
        (select(frame.assign(shop=code == 1)), "shop", "false true"),
    ]:
        effects = run.model["categories"][name]
        assert list(effects) == labels.split()
        assert np.diff(list(effects.values()))[0] == pytest.approx(20, abs=0.5)


def test_parquet_decimals_are_spelled_as_a_record_spells_its_numbers(select):
    code = np.array([1.5, 2, 100])[np.arange(len(FRAME)) % 3]
    frame = FRAME.assign(y=FRAME.y + code, shop_id=code)
    padded = "* REPLACE (shop_id::DECIMAL(9, 3) AS shop_id)"
    duckdb.from_df(frame).select(padded).write_parquet("data.parquet")
    run = select(None, name="data.parquet")
    assert list(run.model["categories"]["shop_id"]) == ["1.5", "100", "2"]


def test_a_parquet_target_of_another_type_is_bad_data_and_not_too_few_rows(select):
    duckdb.from_df(FRAME.assign(y=True)).write_parquet("data.parquet")
    run = select(None, name="data.parquet")
    assert run.code == 1
    assert "column 'y' holds no number, such as 'true'" in run.error


def test_rows_that_cannot_be_used_are_counted(select):
    extra = "2024-01-01,oops,1,Bern,1,1,1\n2024-01-01,1,1,Bern,1,1,\n1,2\nsoon,1,1,Bern,1,1,1\n"
    run = select(CLEAN + extra, "--time day")
    assert run.model_file == select(CLEAN, "--time day").model_file
    assert run.selection["skipped"] == {
        "malformed, first at line 604: fewer fields than the header has": 1,
        "where column 'price' holds no number, such as 'oops'": 1,
        "where column 'day' holds no time (see --time-format), such as 'soon'": 1,
        "without a value of 'y'": 1,
    }


def test_repeated_ids_count_once_and_the_latest_rows_are_kept(select):
    frame = FRAME.assign(ticket=range(len(FRAME)))
    run = select(
        frame.iloc[[*range(600), *range(500, 600)]], "--id ticket --time day --max-rows 200"
    )
    assert run.model_file == select(FRAME[-200:], "--time day").model_file
    assert run.selection["skipped"] == {
        "with the id of an earlier row": 100,
        "beyond --max-rows": 400,
    }


BAD = {
    "no column is named 'y'. The file has: 'day', 'price'": (FRAME.drop(columns="y"), ""),
    "no column is named 'colour'": (FRAME, "--exclude colour"),
    "2 columns are named 'price'": (CLEAN.replace("other", "price"), ""),
    "column 'y' holds no number, such as 'high'": (FRAME.assign(y="high"), ""),
    "the target 'y' is 5 in every row": (FRAME.assign(y=5), ""),
    "is 0 in every row but those held out": (FRAME.assign(y=FRAME.index // 500), "--time day"),
    "'price' mixes numbers with text such as '?'": (
        FRAME.assign(price=FRAME.price.astype(object).mask(FRAME.noise > 1, "?")),
        "",
    ),
    "no column can be a feature; 'day' holds times": (FRAME[["day", "y"]], ""),
    "'y' cannot be both the target and a feature": (FRAME, "--feature y"),
    "may have the day or the month first": (FRAME.assign(day="03/04/2020"), "--time day"),
    "give --decimal": (FRAME[["y"]].round().astype(int).assign(x="1,234"), ""),
    "give the file's --encoding": (CLEAN.encode("cp1252"), ""),
    "the file is empty": ("", ""),
    "--search for gcv must be one of greedy, exact": (FRAME, "--search lasso"),
    "give either a FILE, or --last": (FRAME, "--last 1h"),
    "--name is for Kafka": (FRAME, "--name sales"),
    "without a password": (FRAME, "--pushgateway http://me:secret@127.0.0.1:1"),
}


@pytest.mark.parametrize("message", BAD)
def test_the_message_names_the_cause(select, message):
    run = select(*BAD[message])
    assert (run.code, run.files) == (1, {})
    assert message in run.error
