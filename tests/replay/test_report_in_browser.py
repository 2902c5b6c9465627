"""The report as a local file in headless Chromium."""

import json
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By

HOSTILE = ["<script>document.title='ran'</script>", "</td><img src=x>", "=1+1", "$x$", "{{7*7}}"]
PREDICTIONS = {"k2": 1_000, "k10": 200, "k9": 30, **dict.fromkeys(HOSTILE, 3), "w" * 512: 2}


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    # The sandbox cannot start in most containers. With no name resolving, nothing can phone home.
    for flag in (
        "headless",
        "no-sandbox",
        "disable-dev-shm-usage",
        "host-resolver-rules=MAP * ~NOTFOUND",
    ):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    # Given the driver's path, Selenium neither downloads one nor reports usage.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def page(browser, replay):
    rows = [f"{key},0,{row}\n" for key, count in PREDICTIONS.items() for row in range(count)]
    run = replay("k,p,y\n" + "".join(rows) + "unlabelled,0,\nrejected,<b>,1\n", "--key k")
    browser.get("about:blank")
    for log in ("browser", "performance"):
        browser.get_log(log)  # empties it
    browser.get((run.out / "report.html").as_uri())
    return browser


def column(page, number):
    script = "return [...document.querySelectorAll(arguments[0])].map(cell => cell.textContent)"
    return page.execute_script(script, f"#keys td:nth-child({number})")


def heading(page, text):
    return page.find_element(By.XPATH, f"//table[@id='keys']//button[.='{text}']")


def test_it_loads_nothing_else_and_shows_keys_as_text(page):
    events = [json.loads(entry["message"])["message"] for entry in page.get_log("performance")]
    requests = [each["params"] for each in events if each["method"] == "Network.requestWillBeSent"]
    assert [each["request"]["url"] for each in requests] == [page.current_url]
    assert page.get_log("browser") == []
    assert set(column(page, 1)) == {*PREDICTIONS, "unlabelled"}
    assert page.title == "Replay of log.csv · streamconf"


def test_keys_sort_by_mouse_and_by_keyboard(page):
    assert column(page, 1)[0] == "k2"
    assert int(column(page, 2)[0]) > 0
    predictions = heading(page, "Predictions")
    predictions.click()
    ascending = [f"{count:,}" for count in sorted([1, *PREDICTIONS.values()])]
    assert column(page, 4) == ascending
    predictions.send_keys(Keys.ENTER)
    assert column(page, 4) == ascending[::-1]

    predictions.send_keys(Keys.TAB, Keys.TAB)
    for order, is_reversed in (("ascending", False), ("descending", True)):
        page.switch_to.active_element.send_keys(Keys.SPACE)
        [marked] = page.find_elements(By.CSS_SELECTOR, "[aria-sort]")
        assert (marked.text, marked.get_attribute("aria-sort")) == ("Coverage", order)
        *shares, blank = (text.removesuffix("%") for text in column(page, 6))
        assert shares == sorted(shares, key=float, reverse=is_reversed)
        assert blank == "-"

    heading(page, "Key").click()
    assert [key for key in column(page, 1) if key.startswith("k")] == ["k2", "k9", "k10"]
    assert page.get_log("browser") == []


def test_the_policy_blocks_a_script_that_is_not_ours(page):
    page.execute_script("""
        const script = document.createElement("script");
        script.textContent = "document.title = 'ran'";
        document.body.append(script);
    """)
    assert page.title != "ran"
    assert "Content Security Policy" in page.get_log("browser")[0]["message"]


def test_it_fits_a_phone(page):
    screen = {"width": 360, "height": 640, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    width = page.execute_script("return document.documentElement.scrollWidth")
    page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert width <= 360
