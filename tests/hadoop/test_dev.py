"""`heddle dev --hadoop` gives a cluster that stock programs can use as it is."""

import getpass
import json
import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from support.browser import browsing
from support.cli import Yarn
from support.managers import HEDDLE
from support.node import Node
from support.ports import free_port
from support.process import Process
from support.rest import Rest
from support.wait import wait_until


@pytest.mark.heddle_only
def test_a_nodemanager_joins_with_the_written_configuration(tmp_path):
    conf = tmp_path / "dev/hadoop-conf"
    flags = ["--dir", conf.parent, "--hadoop", "--base-port", free_port(run_of=100)]
    with ExitStack() as cleanup:
        dev = Process([HEDDLE, "dev", *flags], tmp_path / "dev.log")
        cleanup.callback(dev.kill)
        dev.wait_for("line `ready`", lambda: "ready" in dev.output.splitlines())
        # Without it, Hadoop would fall back on its default addresses.
        assert (conf / "yarn-site.xml").is_file()

        node = Node(tmp_path / "node", conf, "127.0.0.1", 4096, {})
        cleanup.callback(node.process.kill)
        yarn = Yarn(tmp_path, conf)
        cleanup.callback(yarn.stop)
        node.await_registration()
        # A NodeManager's pages fail unless the folder tells them which replica to link to.
        replica = json.loads((conf.parent / "dev.json").read_text())["replicas"][-1]
        rest = Rest(replica["http"], getpass.getuser())
        app = rest.submit("echo hello > <LOG_DIR>/stdout; sleep 600", {})
        wait_until(
            "its log", lambda: [it for it in node.containers(app) if (it / "stdout").exists()]
        )
        with browsing() as page:
            page.goto(f"http://{rest.address}/cluster/app/{app}")
            page.get_by_role("table", name="Containers").get_by_role("link", name="logs").click()
            page.get_by_role("link", name=re.compile("^stdout")).click()
            expect(page).to_have_url(re.compile(f"/node/containerlogs/.*/{rest.user}/stdout"))
            expect(page.locator("pre")).to_have_text("hello")
        yarn("application", "-kill", app)

        yarn("rmadmin", "-addToClusterNodeLabels", "gpu")
        yarn("rmadmin", "-replaceLabelsOnNode", f"{node.id}=gpu")
        report = yarn("node", "-status", node.id)
        assert (report.field("Node-State"), report.field("Node-Labels")) == ("RUNNING", "gpu")
        assert dev.terminate() == 0
