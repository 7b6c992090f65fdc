"""MIT's KDC, with the principals of every site and test."""

import os
import subprocess
from pathlib import Path

from .. import jvm
from ..ports import free_port
from ..process import Process

REALM = "HEDDLE.TEST"
HOST = "localhost"
PREFIX = jvm.CACHE / "krb5"

USERS = ["admin", "ann", "bob", "cat", "eve", "far", "hue", "keeper", "oozie"]
SERVICES = [
    *(f"{service}/{HOST}" for service in ["rm", "nm", "hdfs", "timeline", "HTTP", "etl"]),
    f"zookeeper/{HOST}",
    "nm/elsewhere",
]
# A ResourceManager's principal whose tickets expire while a test watches.
BRIEF, BRIEF_LIFE_S = f"brief/{HOST}", 15


class Kdc:
    def __init__(self, root: Path):
        self._root, self._port = root, free_port()
        self.krb5_conf = root / "krb5.conf"
        self.krb5_conf.write_text(
            "[libdefaults]\n"
            f"default_realm = {REALM}\n"
            "dns_lookup_kdc = false\n"
            "dns_lookup_realm = false\n"
            "dns_canonicalize_hostname = false\n"
            "rdns = false\n"
            'qualify_shortname = ""\n'
            "udp_preference_limit = 1\n"
            "[realms]\n"
            f"{REALM} = {{\n"
            f"kdc = 127.0.0.1:{self._port}\n"
            "}\n"
        )
        (root / "kdc.conf").write_text(
            "[kdcdefaults]\n"
            f"kdc_listen = 127.0.0.1:{self._port}\n"
            f"kdc_tcp_listen = 127.0.0.1:{self._port}\n"
            "[realms]\n"
            f"{REALM} = {{\n"
            f"database_name = {root}/principals\n"
            f"key_stash_file = {root}/stash\n"
            "}\n"
            "[logging]\n"
            "kdc = STDERR\n"
        )
        self._env = {"KRB5_CONFIG": str(self.krb5_conf), "KRB5_KDC_PROFILE": f"{root}/kdc.conf"}
        self._run("sbin/kdb5_util", "create", "-s", "-r", REALM, "-P", os.urandom(8).hex())
        options = dict.fromkeys([*USERS, *SERVICES], "") | {BRIEF: f"-maxlife {BRIEF_LIFE_S}s"}
        script = [f"addprinc -randkey {flags} {name}" for name, flags in options.items()]
        script += [f"modprinc +requires_preauth {name}" for name in options]
        script += [f"ktadd -k {self.keytab(name)} {name}" for name in options]
        # Many sites keep the web port's key in the same file, where it must open no other port.
        script.append(f"ktadd -norandkey -k {self.keytab(f'rm/{HOST}')} HTTP/{HOST}")
        self._run("sbin/kadmin.local", script="\n".join(script))
        self.start()

    def start(self) -> None:
        self.process = Process([PREFIX / "sbin/krb5kdc", "-n"], self._root / "kdc.log", self._env)
        self.process.await_ports(self._port)

    def stop(self) -> None:
        self.process.kill()

    def keytab(self, name: str) -> Path:
        return self._root / f"{name.replace('/', '-')}.keytab"

    def enrol(self, name: str) -> None:
        """Adds a user, unless the realm has that one."""
        if not self.keytab(name).exists():
            self._run("sbin/kadmin.local", "addprinc", "-randkey", "+requires_preauth", name)
            self.rotate(name)

    def login(self, name: str, life: str = "1d") -> dict[str, str]:
        """Runs `kinit`, and returns the environment in which a program has that ticket alone."""
        cache = f"FILE:{self.keytab(name).with_suffix('.tickets')}"
        self._run("bin/kinit", "-c", cache, "-l", life, "-kt", self.keytab(name), name)
        return {"KRB5_CONFIG": str(self.krb5_conf), "KRB5CCNAME": cache}

    def is_current(self, login: dict[str, str]) -> bool:
        return subprocess.run([PREFIX / "bin/klist", "-s"], env=login).returncode == 0

    def rotate(self, name: str) -> None:
        """Gives the principal a new key, which its keytab holds beside the old ones."""
        self._run("sbin/kadmin.local", "ktadd", "-k", self.keytab(name), name)

    def _run(self, program: str, *args: object, script: str = "") -> None:
        argv = [str(word) for word in [PREFIX / program, *args]]
        result = subprocess.run(argv, env=self._env, input=script, capture_output=True, text=True)
        assert result.returncode == 0, f"{argv}: {result.stderr}"


def principal(name: str) -> str:
    return f"{name}@{REALM}"
