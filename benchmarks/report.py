"""How fast the page of a run with 10,000 firings answers: python benchmarks/report.py. It needs Chromium."""

import json
import shutil
import tempfile
import time
from pathlib import Path

import models
import onnx
from measure import REWRITE, cost, row
from playwright.sync_api import sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
RULES = "rule to_max [unchecked]: Relu(x) => Max(x, 0)\nrule near: Tanh(Sigmoid(x)) => x\nuse optimize"
VIEWS = {
    "a firing": "rule=to_max&firing=2000",
    "near misses": "rule=near",
    "the model before": "side=before",
    "a node, 8 steps": "node={node}&depth=8",
    "search, one letter": "search=a",
    "search, an operator": "search=transpose",
    "all rules": "idle=1",
}
PAINTED = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
SHOW = """(address) => new Promise((done) => {
    addEventListener("hashchange", () => done(), { once: true });
    location.hash = address;
})"""


def timed(tab, session, title, action):
    """Print the time until the page is painted, by the clock and in the browser's main thread."""

    def used():
        return {metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]}

    before, start = used()["ThreadTime"], time.perf_counter()
    action()
    tab.evaluate(PAINTED)
    row(title, f"{time.perf_counter() - start:.2f} s", f"{used()['ThreadTime'] - before:.2f} s")


def main(scratch):
    onnx.save(models.chain(12_000), scratch / "in.onnx")
    (scratch / "my.rules").write_text(RULES)
    command = [REWRITE, "apply", scratch / "in.onnx", "-r", scratch / "my.rules", "-o", scratch / "out.onnx"]
    page, data = scratch / "report.html", scratch / "report.json"
    row("apply", cost(*command), "with the page", cost(*command, "--report", page))
    cost(*command, "--report", data)
    report = json.loads(data.read_text())
    row(f"{len(report['firings']):,} firings, {page.stat().st_size / 2**20:.0f} MB", "clock", "CPU")

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS).new_page()
        session = tab.context.new_cdp_session(tab)
        tab.goto(scratch.as_uri())  # the process that shows files starts now
        session.send("Performance.enable")
        timed(tab, session, "opening", lambda: tab.goto(page.as_uri()))
        middle = report["result"][len(report["result"]) // 2]["node"]
        for title, address in VIEWS.items():
            timed(tab, session, title, lambda address=address: tab.evaluate(SHOW, address.format(node=middle)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
