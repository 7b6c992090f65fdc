"""Jobs keep running while the keys behind all three kinds of token roll."""

import re

from support import jvm
from support.cluster import running_cluster
from support.jobs import Job, Shell
from support.managers import UNDER_TEST, Stock
from support.site import RM, STOCK_QUEUES

# A key is announced one and a half expiry times before it signs, so these set the pace.
NODE_EXPIRY_S, MASTER_EXPIRY_S = 5, 10
KEYS = 3


def interval_s(expiry_s):
    """Stock refuses to roll faster than this."""
    return 3 * expiry_s + 1 if UNDER_TEST is Stock else 2


def test_jobs_outlive_their_keys(tmp_path):
    rolling = "-tokens.master-key-rolling-interval-secs"
    settings = {
        "yarn.nm.liveness-monitor.expiry-interval-ms": NODE_EXPIRY_S * 1000,
        "yarn.am.liveness-monitor.expiry-interval-ms": MASTER_EXPIRY_S * 1000,
        f"{RM}am-rm{rolling}": interval_s(MASTER_EXPIRY_S),
        f"{RM}nm{rolling}": interval_s(NODE_EXPIRY_S),
        f"{RM}container{rolling}": interval_s(NODE_EXPIRY_S),
        # A token is checked only when a connection is made, so AMs must not keep theirs.
        "ipc.client.connection.maxidletime": 100,
    }
    queues = {**STOCK_QUEUES, "maximum-am-resource-percent": 1}
    with running_cluster(tmp_path, queues, settings) as cluster:
        cluster.add_nodes({"node": 4096})
        shell = Shell(cluster, held=True)
        shell.await_task()

        command = jvm.hadoop_command(cluster.conf, "UnmanagedMaster", "", KEYS)
        watcher = Job(cluster, cluster.scratch("unmanaged"), command)
        watcher.succeed()
        [summary] = re.findall(r"^keys: .*", watcher.client.output, re.MULTILINE)
        assert [len(ids.split(",")) >= KEYS for ids in re.findall(r"\[(.*?)]", summary)] == [
            True
        ] * 3

        shell.release()
        shell.succeed()
        assert cluster.nodes["node"].registrations == 1
