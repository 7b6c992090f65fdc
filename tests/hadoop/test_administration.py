"""Host files, names, mappings and refreshes, against stock and Heddle: see docs/differences.md."""

import os
import re
from pathlib import Path

import pytest

from support import jvm
from support.managers import HEDDLE
from support.process import Process

DRIVER = Path(HEDDLE).with_name("differential-administration")
SEEDS = os.environ.get("HEDDLE_SEEDS", "0..8")

pytestmark = pytest.mark.heddle_only


def test_random_administration_gets_stocks_answers(tmp_path):
    stock = jvm.hadoop_command(tmp_path, "StockResourceManagers")
    flags = ["--seeds", SEEDS, "--heddle", HEDDLE, "--work", tmp_path / "sequences"]
    driver = Process([DRIVER, *flags, "--", *stock], tmp_path / "log", jvm.environment(tmp_path))
    try:
        passed = re.findall(r"^ok ", driver.succeed(), re.MULTILINE)
    finally:
        driver.kill()
    first, end = map(int, SEEDS.split(".."))
    assert len(passed) == end - first
