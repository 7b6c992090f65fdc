"""Spark with its AM on CORE and its executor on TASK. test_failover.py runs cluster mode."""

import json
import urllib.request

from playwright.sync_api import expect

from support.browser import browsing, open_masters_page
from support.jobs import Spark
from support.managers import Heddle


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        url, timeout=60
    ) as reply:
        return reply.url, reply.read().decode()


def test_client_mode_and_its_ui(cluster):
    job = Spark(cluster, "client")
    job.await_task()

    hosts = [cluster.manager.address(replica, "webapp.address") for replica in cluster.manager.IDS]
    proxies = [f"http://{host}/proxy/{job.app}/" for host in hosts]
    for proxy in proxies:
        url, page = fetch(proxy)
        assert url.startswith(proxy)
        assert "SquareSums - Spark Jobs" in page
        # A driver on another host than its AM is known to the proxy by this answer.
        assert json.loads(fetch(f"{proxy}api/v1/applications/{job.app}")[1])["id"] == job.app
        _, jobs = fetch(f"{proxy}api/v1/applications/{job.app}/jobs?status=running")
        assert len(json.loads(jobs)) == 1
        assert (
            json.loads(fetch(f"{proxy}api/v1/applications/{job.app}/jobs?status=failed")[1]) == []
        )
    assert any(f"tracking URL: {proxy}" in job.client.output for proxy in proxies)
    if isinstance(cluster.manager, Heddle):
        with browsing() as browser:
            errors = open_masters_page(browser, proxies[0])
            browser.get_by_role("link", name="Executors").click()
            # Its script fetches this table.
            expect(browser.locator("#active-executors-table")).to_contain_text("driver")
            assert not errors

    job.release()
    job.succeed()
    job.check_result()
    assert job.placement() == ("CORE", {"TASK"})
