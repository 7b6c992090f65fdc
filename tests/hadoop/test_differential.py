"""The same scenarios against a stock ResourceManager and Heddle: see docs/differences.md."""

import re
from pathlib import Path

import pytest

from support import jvm
from support.managers import HEDDLE
from support.process import Process
from support.seeds import count_seeds, seed_ranges

REPOSITORY = jvm.SUITE.parent.parent
KNOWN = jvm.SUITE / "known-differences.txt"
DRIVER = Path(HEDDLE).with_name("heddle-differential")

pytestmark = pytest.mark.heddle_only


def play(work, *what):
    """Returns how many scenarios were compared."""
    stock = jvm.hadoop_command(work, "StockResourceManagers")
    flags = ["--heddle", HEDDLE, "--known", KNOWN, "--work", work / "scenarios"]
    driver = Process([DRIVER, *what, *flags, "--", *stock], work / "log", jvm.environment(work))
    try:
        # Dozens of scenarios take minutes on a busy machine, which is no sign of a hang.
        driver.wait(timeout_s=900)
        return len(re.findall(r"^ok ", driver.succeed(), re.MULTILINE))
    finally:
        driver.kill()


@pytest.mark.parametrize(
    "folder",
    ["tests/cases", "crates/heddle-differential/stories", "crates/heddle-differential/lives"],
)
def test_written_scenarios_differ_only_as_listed(tmp_path, folder):
    files = sorted((REPOSITORY / folder).glob("*.json"))
    assert play(tmp_path, *files) == len(files) > 0


@pytest.mark.parametrize("seeds", seed_ranges("HEDDLE_SEEDS", in_ci=4, in_all=24))
def test_random_scenarios_differ_only_as_listed(tmp_path, seeds):
    assert play(tmp_path, "--seeds", seeds) == count_seeds(seeds)


@pytest.mark.parametrize("seeds", seed_ranges("HEDDLE_LIVES", in_ci=1, in_all=6))
def test_random_lives_differ_only_as_listed(tmp_path, seeds):
    assert play(tmp_path, "--lives", seeds) == count_seeds(seeds)


def test_the_manual_has_a_row_for_each_listed_difference():
    listed = set(re.findall(r"^\[(.+)\]$", KNOWN.read_text(), re.MULTILINE))
    manual = (REPOSITORY / "docs/differences.md").read_text()
    assert listed
    assert listed <= set(re.findall(r"^\| (.+?) \|", manual, re.MULTILINE))
