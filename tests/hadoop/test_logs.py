"""Finding out why a job failed, on a site that aggregates logs."""

import getpass

import pytest

from support.jobs import Spark
from support.labelled import labelled_cluster, queues
from support.wait import wait_until


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    root = tmp_path_factory.mktemp("logs")
    settings = {
        "yarn.log-aggregation-enable": True,
        # So that `yarn logs -am` has to get its user's name across to the REST API.
        "yarn.acl.enable": True,
        "yarn.admin.acl": getpass.getuser(),
        "yarn.nodemanager.remote-app-log-dir": (root / "aggregated").as_uri(),
    }
    with labelled_cluster(root, ("CORE", "TASK"), settings=settings) as cluster:
        cluster.apply_queues({**queues(), "root.acl_administer_queue": getpass.getuser()})
        yield cluster


def await_aggregation(cluster, app):
    def status():
        return cluster.yarn("application", "-status", app).field("Log Aggregation Status")

    wait_until("its logs", lambda: status() not in {"NOT_START", "RUNNING"})
    assert status() == "SUCCEEDED"


def test_yarn_logs_prints_a_failed_spark_executors_error(cluster):
    job = Spark(cluster, "client")
    job.await_task()

    def logs(*flags):
        return cluster.yarn("logs", "-applicationId", job.app, *flags).output

    of_master, of_executor = "Registering the ApplicationMaster", "Running task 0.0"
    assert job.report().field("Log Aggregation Status") == "NOT_START"
    assert of_executor in logs()
    assert of_master in logs("-am", 1)

    job.fail_with("the disk is made of cheese")
    assert job.client.wait() != 0
    await_aggregation(cluster, job.app)
    assert "java.lang.IllegalStateException: the disk is made of cheese" in logs()
    assert of_master in logs("-am", 1)
    assert of_executor not in logs("-am", 1)


def test_a_crashed_application_has_each_attempts_error_and_leads_to_its_page(cluster):
    rest = cluster.rest()
    # More than a NodeManager passes on, so the error is at the very end of what it does.
    crash = "(seq 3000; echo out of cheese) > <LOG_DIR>/stderr; exit 7"
    app = rest.submit(crash, {"am-container-node-label-expression": "CORE"})
    rest.await_state(app, "FAILED")
    await_aggregation(cluster, app)

    report = cluster.yarn("application", "-status", app)
    assert report.field("Tracking-URL").endswith(f"/cluster/app/{app}")
    attempts = rest.get(f"apps/{app}/appattempts")["appAttempts"]["appAttempt"]
    assert len(attempts) == 2
    for attempt in attempts:
        assert attempt["containerId"] in attempt["logsLink"]
        status = cluster.yarn("applicationattempt", "-status", attempt["appAttemptId"])
        assert "out of cheese" in status.output
