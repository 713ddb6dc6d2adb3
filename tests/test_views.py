"""`limpid top` and the report, on real jobs."""

import json
import os
import pty
import re
import signal
import termios
from html.parser import HTMLParser

import workloads
from harness import wait_until
from workloads import start

AWKWARD = '"a"\n\x1b[2J\x9b\u202e</title><script>b</script>'
SHOWN = r'"a"\n\u{1b}[2J\u{9b}\u{202e}</title><script>b</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data + "\n"


def test_top_shows_rails_lists_and_ranks(limpid):
    workloads.run(limpid, "starved_eager")
    text = limpid.execute(limpid.command, "top", "--once").stdout
    assert "\x1b" not in text and "2 ranks finalized" in text
    assert re.search(r"(?m)^sm +0 .* 390.6 KiB ", text) and re.search(r"(?m)^sm +eager +\d +4 +4 ", text)
    assert len(re.findall(r"(?m)^ +[01] .*% +finalized ", text)) == 2


def test_top_follows_a_job_in_a_terminal_and_gives_the_terminal_back(limpid, tmp_path):
    def tmux(*words):
        return limpid.execute("tmux", "-u", "-S", "tmux", *words).stdout

    def shows(text):
        return wait_until(lambda: text in tmux("capture-pane", "-p"), f"{text!r} on the screen")

    limpid.spawn("tmux", "-S", "tmux", "-f", "/dev/null", "-D")
    wait_until((tmp_path / "tmux").exists, "tmux")
    script = f"echo before; '{limpid.command}' top --interval 400ms; echo status $?; read line"
    tmux("new-session", "-d", "-x", 80, "-y", 24, "sh", "-c", script)
    shows("no Limpid job")
    start(limpid, 2, "cycle")
    shows("Deadlock: rank 0 waits for rank 1")
    tmux("send-keys", "q")
    shows("before\nstatus 0")


def test_the_report_has_findings_plots_and_traffic_and_needs_nothing_else(limpid, tmp_path):
    workloads.run(limpid, "starved_eager", "--report=report.html")
    page = Page(tmp_path / "report.html")
    assert "Raise btl_sm_free_list_max from 4" in page.text and "rank 0 to rank 1: 390.6 KiB" in page.text
    assert page.tags.count("svg") == 7 and page.tags.count("polyline") >= 3
    assert not {"src", "href"} & page.attributes and "url(" not in page.text


def test_a_job_that_crashes_still_gets_its_report(limpid, tmp_path):
    workloads.crash(limpid, options=["--report=report.html"])
    assert "without MPI_Finalize" in Page(tmp_path / "report.html").text


def test_a_jobs_name_stays_text(limpid, tmp_path):
    program, params = limpid.compile("trouble.c"), {"job_name": AWKWARD}
    limpid.run(2, program, "exchange", params=params, options=["--report=report.html"])
    page = Page(tmp_path / "report.html")
    assert SHOWN in page.text and "script" not in page.tags
    for words in [["why"], ["top", "--once"]]:
        text = limpid.execute(limpid.command, *words, AWKWARD).stdout
        assert SHOWN in text and text.replace("\n", "").isprintable()
    assert json.loads(limpid.execute(limpid.command, "why", "--json").stdout)[0]["job"] == AWKWARD


def test_top_restores_the_terminal_when_a_signal_ends_it(limpid):
    _, device = pty.openpty()
    before = termios.tcgetattr(device)
    top = limpid.spawn("sh", "-c", 'exec "$@" <"$0" >"$0"', os.ttyname(device), limpid.command, "top")
    wait_until(lambda: termios.tcgetattr(device) != before, "raw mode")
    os.kill(top.pid, signal.SIGTERM)
    assert top.wait(check=False).status == -signal.SIGTERM and termios.tcgetattr(device) == before
