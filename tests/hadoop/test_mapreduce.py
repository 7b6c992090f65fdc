"""MapReduce confined to a partition with room for two tasks.

Its reducers may start at once and are preempted only for want of headroom. So if it is told of
room elsewhere, they take the whole partition and wait for maps that can never run.
"""

import re
import time

import pytest

from support.jobs import WordCount
from support.labelled import labelled_cluster
from support.managers import Stock

CONFINED = {
    "mapreduce.job.am.node-label-expression": "CORE",
    "mapreduce.job.node-label-expression": "SMALL",
    "mapreduce.job.reduces": 2,
    "mapreduce.job.reduce.slowstart.completedmaps": 0,
    "mapreduce.job.reducer.unconditional-preempt.delay.sec": -1,
}
MAPS = 3
# Forty of the AM's heartbeats, in each of which it could preempt a reducer.
STALL_S = 10


@pytest.mark.heddle_only
def test_a_confined_job_finishes(cluster):
    job = WordCount(cluster, MAPS, CONFINED)
    job.succeed()
    assert job.counts() == job.expected
    assert job.placement() == ("CORE", {"SMALL"})


@pytest.mark.long
def test_the_same_job_stalls_on_a_stock_resourcemanager(tmp_path, record_property):
    with labelled_cluster(tmp_path, ("CORE", "SMALL"), Stock) as cluster:
        job = WordCount(cluster, MAPS, CONFINED)
        last_seen_moving = time.monotonic()

        def has_stalled():
            nonlocal last_seen_moving
            if not is_deadlocked(latest_counts(job)):
                last_seen_moving = time.monotonic()
            return time.monotonic() - last_seen_moving > STALL_S

        job.client.wait_for("stall", has_stalled)
        headroom = re.findall(r"headroom=(<.*?>)", job.master_log())[-1]
        record_property("MapReduce on stock", f"stalls at {latest_counts(job)}, told of {headroom}")


def latest_counts(job):
    lines = re.findall(r"After Scheduling: (.*) ContAlloc", job.master_log())
    return {name: int(n) for line in lines[-1:] for name, n in re.findall(r"(\w+):(\d+)", line)}


def is_deadlocked(counts):
    return counts.get("ScheduledMaps") and (counts["AssignedMaps"], counts["AssignedReds"]) == (
        0,
        2,
    )
