"""A local Spark session, which the conformance suite uses too."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def java_version():
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home, "bin") if home else None)
    said = java and subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    found = re.search(r'version "(\d+)', said or "")
    return int(found[1]) if found else 0


@pytest.fixture(scope="session")
def spark(tmp_path_factory, unavailable):
    if java_version() < 17:
        unavailable("Spark needs Java 17 or later")
    from pyspark.sql import SparkSession

    options = {
        "spark.master": "local[1]",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        # Every input comes in several chunks, and in a zone that no result may depend on.
        "spark.sql.execution.arrow.maxRecordsPerBatch": "700",
        "spark.sql.session.timeZone": "America/New_York",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = SparkSession.builder.config(map=options).getOrCreate()
    yield session
    session.stop()
