"""The JSON report is a stored format, and the page works in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import parse, rewritten, write_rules

from rewrite.report.page import page

VERSION_1 = Path(__file__).with_name("report_version_1.json")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
needs_browser = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")

GRAPH = """(float[N, 4] x) => (float[N, 4] y) <float w = {2}> {
    minus = Neg(w)  scaled = Mul(x, minus)  gate = Sigmoid(scaled)  gated = Mul(scaled, gate)  y = Erf(gated)
}"""
RULES = """use fold
# A sigmoid is a shifted tanh.
rule to_tanh: Sigmoid(x) => Add(Mul(Tanh(Mul(x, 0.5)), 0.5), 0.5)
    fires Sigmoid(input([2]))
rule swap [unchecked]: Tanh(x) => LeakyRelu(x, alpha=0.3)
rule early: Erf(x) => Gelu(x)
"""


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return rewritten(parse(GRAPH), write_rules(".", RULES), report=["r.json", "r.html"])[1]


def assert_holds(stored, current, where="report"):
    """Fields may be added, but none may go or change."""
    if isinstance(stored, dict):
        for key in stored.keys() - {"seconds"}:
            assert_holds(stored[key], current[key], f"{where}.{key}")
    elif isinstance(stored, list):
        for index, pair in enumerate(zip(stored, current, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        assert current == stored, where


def test_version_1_is_still_what_is_written(report):
    written = json.loads(Path("r.json").read_text())
    assert written == report.to_dict()
    assert_holds(json.loads(VERSION_1.read_text()), written)


def test_the_firings_account_for_every_node(report):
    data = report.to_dict()
    added, removed = ({use["node"] for f in data["firings"] for use in f[side]} for side in ("added", "removed"))
    original = set(range(len(data["nodes"]))) - added
    assert sorted(data["nodes"][node]["name"] for node in original) == ["gate", "gated", "minus", "scaled", "y"]
    assert (original | added) - removed == {use["node"] for use in data["result"]}
    assert [(f["rule"], f["line"], f["checked"]) for f in data["firings"]] == [
        ("fold", None, False),
        ("to_tanh", 3, True),
        ("swap", 5, False),
    ]
    assert all(rule["seconds"] > 0 for rule in data["rules"])


def test_the_page_refers_to_nothing_outside(report):
    text = Path("r.html").read_text(encoding="utf-8")
    assert not re.search(r"\b(src|href)=|url\(|@import", text)
    assert "default-src 'none'" in text


def rendered(folder, text):
    """The page's markup once its scripts have run."""
    path = Path(folder, "opened.html")
    path.write_text(text, encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={path.with_name('profile')}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    words = [CHROMIUM, *flags, "--dump-dom", path.as_uri()]
    return subprocess.run(words, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout


def driven(folder, text, steps):
    """What the steps, in JavaScript, put into `seen`. The page's policy would bar them, so it is taken out."""
    driver = f"""<script>
        const seen = {{}};
        const all = (selector) => [...document.querySelectorAll(selector)];
        const texts = (selector) => all(selector).map((element) => element.textContent);
        const click = (selector, text) => all(selector).find((element) => element.textContent === text).click();
        function type(text) {{ byId("search").value = text; byId("search").dispatchEvent(new Event("input")); }}
        try {{ {steps} }} catch (error) {{ seen.error = error.stack; }}
        document.title = JSON.stringify(seen);
    </script>"""
    markup = rendered(folder, text.replace("Content-Security-Policy", "", 1) + driver)
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", markup)[1]))


@needs_browser
def test_a_stored_report_can_be_sorted_browsed_and_searched(tmp_path):
    steps = """
        seen.first = texts("#rules tbody td:first-child");
        click("th button", "rule");
        seen.sorted = texts("#rules tbody button");
        click("#rules button", "to_tanh");
        seen.source = texts("#rule pre");
        seen.before = texts("figure.before text");
        seen.after = texts("figure.after .node text:first-of-type");
        type("gate_Tanh");
        seen.story = texts("#found article:first-child p");
        click("#found button", "swap");
        seen.followed = texts("#rule h2, figure.after .node text");
        type("minus");
        seen.folded = texts("#found p");
        click("#rules button", "early");
        seen.declined = texts(".declined li");
    """
    assert driven(tmp_path, page(json.loads(VERSION_1.read_text())), steps) == {
        "first": ["fold", "to_tanhchecked", "swapnot checked", "earlynever fired"],
        "sorted": ["early", "fold", "swap", "to_tanh"],
        "source": ["rule to_tanh: Sigmoid(x) => Add(Mul(Tanh(Mul(x, 0.5)), 0.5), 0.5)"],
        "before": ["scaled", "float32[N,4]", "Sigmoid", "→ float32[N,4]"],
        "after": ["Mul", "Tanh", "Mul", "Add"],
        "story": ["Made by to_tanh from Sigmoid gate.", "Rewritten by swap. It became LeakyRelu gate_Tanh."],
        "followed": ["swapnot checked", "LeakyRelu", "alpha=0.3", "→ float32[N,4]"],
        "folded": ["In the original model.", "Rewritten by fold. It went into the constant -2.0."],
        "declined": ["Gelu needs opset 20, and the model has opset 17: y"],
    }


@needs_browser
def test_names_stay_text_and_10000_firings_draw_no_more_than_one(tmp_path):
    model = parse("(float[4] x) => (float[4] y) { y = Relu(x) }")
    model.graph.node[0].name = name = "</script><!--<img src=x>$data"
    data = rewritten(model, write_rules(tmp_path, "Relu(x) => Max(x, 0)"))[1].to_dict()
    data["firings"] *= 10_000
    shown = rendered(tmp_path, page(data)).partition('<script id="data"')[0]
    assert f">{html.escape(name)}</code>" in shown
    assert "of 10,000" in shown
    assert shown.count("<svg") == 2
