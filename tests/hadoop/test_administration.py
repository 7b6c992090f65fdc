"""Host files, names, mappings and refreshes, against stock and Heddle: see docs/differences.md."""

import re
from pathlib import Path

import pytest

from support import jvm
from support.managers import HEDDLE
from support.process import Process
from support.seeds import count_seeds, seed_ranges

DRIVER = Path(HEDDLE).with_name("differential-administration")

pytestmark = pytest.mark.heddle_only


@pytest.mark.parametrize("seeds", seed_ranges("HEDDLE_SEEDS", in_ci=2, in_all=8))
def test_random_administration_gets_stocks_answers(tmp_path, seeds):
    stock = jvm.hadoop_command(tmp_path, "StockResourceManagers")
    flags = ["--seeds", seeds, "--heddle", HEDDLE, "--work", tmp_path / "sequences"]
    driver = Process([DRIVER, *flags, "--", *stock], tmp_path / "log", jvm.environment(tmp_path))
    try:
        passed = re.findall(r"^ok ", driver.succeed(), re.MULTILINE)
    finally:
        driver.kill()
    assert len(passed) == count_seeds(seeds)
