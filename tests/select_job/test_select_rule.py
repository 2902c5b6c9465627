import re
from pathlib import Path

from sales import sales

RULES = Path(__file__).parents[2] / "deploy/prometheus/rules/select.yml"


def test_the_job_writes_the_series_that_its_rule_reads(select):
    assert select(sales(), "--metrics-file job.prom").code == 0
    (series,) = re.findall(r"streamconf_\w+", RULES.read_text())
    assert f'\n{series}{{name="y"}} ' in Path("job.prom").read_text()
