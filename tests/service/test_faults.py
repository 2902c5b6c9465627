import faults
from harness import on_each_client


@on_each_client
def test_exactly_once_under_each_kind_of_fault(java, client, tmp_path):
    assert faults.run(tmp_path, client, 60_000, len(faults.FAULTS))["intervals"] == 30_000
