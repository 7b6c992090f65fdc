"""Preflight has a verdict on every key that Hadoop's own ResourceManager reads."""

import json
import re
import subprocess
from xml.etree import ElementTree
from zipfile import ZipFile

import pytest

from support import jvm, site
from support.managers import HEDDLE

pytestmark = pytest.mark.heddle_only

UNKNOWN = "is not a key that Heddle knows"
# The keys of yarn-default.xml that only other programs read, unless the jar itself names them.
OTHERS = re.compile(
    r"yarn\.(application\.classpath|client\.|federation\.|log-aggregation\.|log\.server\.web-"
    r"|minicluster\.|nodemanager\.|registry\.|router\.|sharedcache\.|timeline-service\.|web-proxy\.)"
)
# Strings in the code that only look like keys.
NOT_KEYS = {
    "hadoop.security.delegation-token.ugi",
    "yarn.configuration-validation",
    "yarn.scheduler.capacity.schedule-asynchronously",
}


def jar(name: str) -> ZipFile:
    return ZipFile(jvm.hadoop_jar(f"hadoop-{name}"))


def defaults() -> dict[str, str]:
    entries = ElementTree.fromstring(jar("yarn-common").read("yarn-default.xml")).iter("property")
    return {it.findtext("name", "").strip(): it.findtext("value", "").strip() for it in entries}


def keys_in_the_code() -> set[str]:
    """Java copies a constant into each class that uses it, after a tag of 1 and its length."""
    archive, keys = jar("yarn-server-resourcemanager"), set()
    for name in archive.namelist():
        # These classes are the FairScheduler and its converter, which Heddle refuses as a whole.
        if name.endswith(".class") and "/scheduler/fair/" not in name:
            code = archive.read(name)
            for found in re.finditer(rb"\x01\x00(.)(?=(?:yarn|hadoop)\.)", code, re.DOTALL):
                keys.add(code[found.end() : found.end() + found[1][0]].decode())
    return {key for key in keys - NOT_KEYS if re.fullmatch(r"[\w.-]+\w", key)}


def test_no_key_of_the_resourcemanager_passes_without_a_verdict(tmp_path):
    documented = defaults()
    keys = keys_in_the_code() | {key for key in documented if not OTHERS.match(key)}
    assert len(keys) > 200
    site.write(tmp_path / "yarn-site.xml", {key: documented.get(key) or "1" for key in keys})
    site.write_queues(tmp_path, {"root.queues": "default", "root.default.capacity": 100})
    command = [HEDDLE, "--json", "preflight", str(tmp_path)]
    found = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)

    named = {key for key, why in found["why_ignored"].items() if not re.search(UNKNOWN, why)}
    refused = {finding["key"] for finding in found["refused"]}
    assert sorted(keys - {*found["honoured"], *refused, *named}) == []


def test_hadoops_defaults_ask_for_nothing_that_heddle_lacks(tmp_path):
    site.write(tmp_path / "yarn-site.xml", {k: v for k, v in defaults().items() if v})
    site.write_queues(tmp_path, site.STOCK_QUEUES)
    command = [HEDDLE, "--json", "preflight", str(tmp_path)]
    found = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    keys = {finding["key"] for finding in found["refused"] + found["warnings"]}
    assert sorted(key for key in keys if key.startswith("yarn.")) == []
