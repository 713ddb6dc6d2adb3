"""Debian's Prometheus, scraping `limpid exporter` or a job's own endpoint."""

import json
import re
import subprocess
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness import Limpid, Process, wait_until

Series = tuple[dict[str, str], float]


def fetch(address: str, path: str = "/metrics") -> str:
    """The body at `HOST:PORT`, never through a proxy."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{address}{path}", timeout=30) as reply:
        return str(reply.read().decode())


def announced(process: Process, pattern: str = r"metrics at http://(\S+)/metrics\n") -> str:
    """The `HOST:PORT` at which a process says that it listens."""

    def look() -> re.Match[str] | None:
        assert process.status is None, f"ended: {process}"
        return re.search(pattern, process.stderr)

    return wait_until(look, f"the address of {process.words[0]}")[1]


def exporter(limpid: Limpid, *options: str, env: Mapping[str, object] = {}) -> str:
    """Starts `limpid exporter` on a free port, and gives its `HOST:PORT`."""
    return announced(limpid.spawn(limpid.command, "exporter", "--listen=0", *options, env=env))


def assert_well_formed(text: str) -> None:
    check = subprocess.run(
        ["promtool", "check", "metrics"], input=text, capture_output=True, text=True, check=False
    )
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


class Prometheus:
    """A server that ends with the test. It takes 5 s to find its targets, so start it before the jobs."""

    def __init__(
        self, limpid: Limpid, *targets: str, file_sd: Path | None = None, interval: str = "200ms"
    ) -> None:
        folder = Path(tempfile.mkdtemp(prefix="prometheus-", dir=limpid.folder))
        scrape = {
            "job_name": "limpid",
            "scrape_interval": interval,
            "static_configs": [{"targets": targets}],
            "file_sd_configs": [{"files": [f"{file_sd}/*.json"]}] if file_sd else [],
        }
        (folder / "config.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
        self.server = limpid.spawn(
            "prometheus",
            f"--config.file={folder}/config.yml",
            f"--storage.tsdb.path={folder}/data",
            "--web.listen-address=127.0.0.1:0",
        )
        self.address = announced(self.server, r'(?s)(?=.*Server is ready).*"Listening on" address=(\S+)')

    def api(self, path: str, **fields: object) -> Any:
        """The `data` of an answer from `/api/v1/PATH`."""
        try:
            answer = fetch(self.address, f"/api/v1/{path}?{urllib.parse.urlencode(fields)}")
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{fields}: {error.read().decode()}") from None
        return json.loads(answer)["data"]

    def query(self, promql: str) -> list[Series]:
        """The labels and value of each series of an instant vector."""
        return [(it["metric"], float(it["value"][1])) for it in self.api("query", query=promql)["result"]]

    def value(self, promql: str) -> float:
        """The value of a query that gives exactly one series."""
        series = self.query(promql)
        assert len(series) == 1, f"{promql} gives {series}"
        return series[0][1]

    def scraped(self) -> "Prometheus":
        """Returns once each target that is known has been scraped since this call."""
        fresh = f"min(timestamp(up) * up) > {time.time()}"
        wait_until(lambda: self.query(fresh), "a scrape", timeout=60)
        return self
