"""The page, opened from a file in a real browser, and used with the mouse and the keyboard."""

import shutil

import onnx
import pytest
from playwright.sync_api import expect, sync_playwright
from support import parse, rewritten, write_rules

import rewrite
from rewrite.report.page import page as page_of

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")

LONG = "模型/编码器/第一层/注意力/输出/归一化之后的一个名字非常非常长的节点" * 2
GRAPH = f"""(float[N, 4] pixels) => (float[N, 4] y)
    <float w = {{2}}, float one = {{1}}, float[4, 4] kernel = {{{"1, " * 15}2}}> {{
    minus = Neg(w)  scaled = Mul(pixels, minus)  gate = Sigmoid(scaled)  left = Sub(one, gate)  right = Sub(left, one)
    "{LONG}" = MatMul(right, kernel)  ratio = Div("{LONG}", scaled)
    {" ".join(f"e{n} = Erf({f'e{n - 1}' if n else 'ratio'})" for n in range(30))}  y = Relu(e29)
}}"""
RULES = """use fold
# Half of a value.
define Half(v) = Mul(v, 0.5)
# 用双曲正切来写。
rule to_tanh: Sigmoid(x) => Add(Half(Tanh(Half(x))), 0.5)
rule swap [unchecked]: Tanh(x) => LeakyRelu(x, alpha=0.3)
rule early: Erf(x) => Gelu(x)
rule near: Relu(Tanh(x)) => x
"""
SHOW = """(address) => new Promise((done) => {
    history.pushState(null, "", "#elsewhere");
    addEventListener("hashchange", () => done(), { once: true });
    location.hash = address;
})"""


@pytest.fixture(scope="module")
def tab():
    """One tab serves all tests, as starting one costs more than a test does."""
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        yield browser.new_page(viewport={"width": 1024, "height": 768})


@pytest.fixture(scope="module")
def run_page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("报告 1")
    onnx.save(parse(GRAPH), folder / "模型.onnx")
    rewrite.apply(rewrite.load(folder / "模型.onnx"), write_rules(folder, RULES), report=folder / "r.html")
    return folder / "r.html"


@pytest.fixture
def visit(tab):
    """Opens a file at 1024 pixels. The test fails if the page throws or asks for anything but itself."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: faults.append(message.text),
        "request": lambda request: request.is_navigation_request() or faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_file(path, address=""):
        """A file that is open already only gets its new address."""
        if tab.url.partition("#")[0] != path.as_uri():
            tab.goto(path.as_uri() + address)
        else:
            tab.evaluate(SHOW, address)
        return tab

    yield open_file
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []


def find(tab, text):
    tab.fill("#search", text)
    tab.press("#search", "Enter")
    expect(tab.locator(".found")).to_have_count(0)


def box(tab, name):
    return tab.locator(f'#view svg a[aria-label="{name}"]')


def test_one_walks_along_the_model_and_comes_back(visit, run_page):
    tab = visit(run_page)
    expect(tab).to_have_title("模型.onnx")
    find(tab, "right")
    expect(box(tab, f"MatMul {LONG}")).to_contain_text("float32[4, 4], 64 B")
    box(tab, "Sub left").click()
    expect(tab.locator("#view h2")).to_have_text("Sub left")
    expect(tab.locator("#view h2")).to_be_in_viewport()
    expect(tab.locator("svg .added .title")).to_have_text(["Mul", "Add"])
    tab.click(".tab:text-is('before')")
    expect(tab.locator("svg .removed .title")).to_have_text(["Sigmoid"])
    tab.reload()
    expect(tab.locator("svg .removed .title")).to_have_text(["Sigmoid"])
    tab.go_back()
    tab.go_back()
    expect(tab.locator("#view h2")).to_have_text("Sub right")
    tab.go_back()
    expect(tab.locator("#search")).to_have_value("right")


def test_a_drawing_pans_and_zooms(visit, run_page):
    tab = visit(run_page)
    find(tab, "right")
    start = box(tab, "Sub right").bounding_box()
    tab.mouse.move(start["x"] + 20, start["y"] + 10)
    tab.mouse.down()
    tab.mouse.move(start["x"] + 70, start["y"] + 40, steps=3)
    tab.mouse.up()
    assert box(tab, "Sub right").bounding_box()["x"] == pytest.approx(start["x"] + 50, abs=1)
    tab.get_by_label("zoom in").click()
    assert box(tab, "Sub right").bounding_box()["width"] == pytest.approx(start["width"] * 1.25, rel=0.02)
    tab.get_by_label("show all").click()
    assert box(tab, "Sub right").bounding_box() == pytest.approx(start, abs=1)


def test_operands_show_their_order_and_roles(visit, run_page):
    tab = visit(run_page)
    find(tab, "right")
    assert box(tab, "Sub left").locator("text").all_text_contents()[1:3] == ["A: 1.0", "B: ↓"]
    assert box(tab, "Sub right").locator("text").all_text_contents()[1:3] == ["A: ↓", "B: 1.0"]
    assert sorted(tab.locator("svg .role").all_text_contents()) == ["A", "B"]


def test_lineage_is_followed_to_the_end(visit, run_page):
    tab = visit(run_page)
    find(tab, "Neg")
    expect(tab.locator(".fate")).to_have_text("Replaced by fold. In the result, its readers read the constant -2.0.")
    find(tab, "LeakyRelu")
    expect(tab.locator(".origin")).to_have_text("Made by swap, to_tanh from Sigmoid gate.")
    tab.click(".origin a:has-text('gate')")
    expect(tab.locator(".fate")).to_have_text("Replaced by to_tanh. In the result, its readers read Add gate.")
    tab.click(".stand-in a")  # it has the old node's name
    expect(tab.locator("#view h2")).to_have_text("Add gate")


def test_a_rule_that_did_not_fire_says_why(visit, run_page):
    tab = visit(run_page, "#rule=near")
    expect(tab.locator("#view h2")).to_have_text("nearnever matched")
    expect(tab.locator(".misses mark")).to_have_text("Tanh")
    tab.click(".misses a")
    expect(tab.locator("#view h2")).to_have_text("Relu y")
    tab.click("#rules a:text-is('early')")
    expect(tab.locator("#view h2")).to_have_text("earlydeclined")
    expect(tab.locator(".declined")).to_contain_text("Gelu needs opset 20")
    tab.click(".declined button:text-is('and 26 more')")
    expect(tab.locator(".declined a")).to_have_count(30)


def test_a_source_links_to_its_definitions_and_a_pass_is_described(visit, run_page):
    tab = visit(run_page, "#rule=to_tanh")
    tab.locator("pre a").first.click()
    expect(tab.locator("#view pre")).to_have_text("define Half(v) = Mul(v, 0.5)")
    tab.click("#rules a:text-is('fold')")
    expect(tab.locator(".description")).to_contain_text("does not depend on the input")


@pytest.mark.parametrize("string", ["'a # b'", r'"a \" # b"', """'a " b'"""])
def test_a_string_in_a_source_ends_where_the_parser_ends_it(visit, tmp_path, string):
    rules = write_rules(tmp_path, f"rule named: Relu({string}: x) => Max(x, 0)")
    rewritten(parse("(float[4] x) => (float[4] y) { y = Relu(x) }"), rules, report=tmp_path / "r.html")
    source = visit(tmp_path / "r.html", "#rule=named").locator("#view > pre")
    expect(source.locator(".comment")).to_have_text(string)
    expect(source.locator(".operator")).to_have_text(["Relu", "Max"])


@pytest.mark.parametrize(
    "text, heading",
    [("PIX", "Input pixels"), ("kernel", "Constant kernel"), ("-2.0", "Constant minus"), ("relu", "Relu y")],
)
def test_search_finds_inputs_weights_constants_and_operators(visit, run_page, text, heading):
    tab = visit(run_page)
    find(tab, text)
    expect(tab.locator("#view h2")).to_have_text(heading)


def test_the_keyboard_keeps_its_focus_and_reaches_drawn_nodes(visit, run_page):
    tab = visit(run_page)
    tab.get_by_role("button", name="rule", exact=True).press("Enter")
    expect(tab.locator("#rules a")).to_have_text(["early", "near", "swap", "to_tanh", "fold"])
    expect(tab.get_by_role("button", name="rule", exact=True)).to_be_focused()
    find(tab, "right")
    tab.get_by_label("show all").focus()
    for _ in range(3):
        tab.keyboard.press("Tab")
    name = tab.evaluate("document.activeElement.getAttribute('aria-label')")
    tab.keyboard.press("Enter")
    expect(tab.locator("#view h2")).to_have_text(name)
    expect(box(tab, name)).to_be_focused()


@pytest.mark.parametrize(
    "address", ["", "#rule=early", "#search=e", "#side=before", f"#search={LONG}", "#node=5", "#node=x&side=y"]
)
def test_nothing_is_cut_off(visit, run_page, address):
    tab = visit(run_page, address)
    if LONG in address:
        tab.click(".found a")
    cut_off = """() => {
        const all = (selector) => [...document.querySelectorAll(selector)];
        const overflows = (e) => e.scrollWidth > e.clientWidth + 1;
        const sticksOut = (e) => e.getBBox().width > e.parentNode.querySelector("rect").getBBox().width;
        const found = all("html, body *:not(svg *, input)").filter(overflows);
        found.push(...all("svg a text").filter(sticksOut));
        return found.map((e) => e.outerHTML.slice(0, 80));
    }"""
    expect(tab.locator("#view h2")).to_be_visible()
    assert tab.evaluate(cut_off) == []


def test_the_search_hint_fits_and_an_input_method_keeps_its_enter(visit, run_page):
    tab = visit(run_page)
    tab.fill("#search", tab.get_attribute("#search", "placeholder"))
    assert tab.eval_on_selector("#search", "(field) => field.scrollWidth <= field.clientWidth")
    tab.fill("#search", "模型")
    tab.eval_on_selector(
        "#search", "(f) => f.dispatchEvent(new KeyboardEvent('keydown', {key: 'Enter', isComposing: true}))"
    )
    assert tab.evaluate("location.hash").startswith("#search=")


def test_the_original_has_its_own_names_and_an_old_opset_its_roles(visit, tmp_path):
    model = parse(
        """(float[1, 1, 2, 2] x) => (float[1, 4, 4] y) <float[4] s = {1, 1, 2, 2}> {
            large = Resize(x, s)  flat = Squeeze<axes=[0]>(large)  y = Neg(flat)
        }""",
        10,
    )
    rules = write_rules(tmp_path, "use optimize\nrule negate: output(y) => Neg(y)")
    rewritten(model, rules, input_type="x=float16", verify=True, report=tmp_path / "r.html")
    tab = visit(tmp_path / "r.html")
    expect(tab.locator("#figures dt").last).to_have_text("compared in part")
    expect(tab.locator("#notes")).to_contain_text("Not compared: the early firings of negate")
    find(tab, "flat")
    expect(tab.locator("#view h2")).to_have_text("Squeeze y")
    visit(tmp_path / "r.html", "#side=before")
    expect(tab.locator("#view td a")).to_have_text(["x", "y"])
    expect(box(tab, "Squeeze flat")).to_contain_text("axes=[0]")
    expect(box(tab, "Resize large")).to_contain_text("scales: [1.0, 1.0, 2.0, 2.0]")
    find(tab, "Cast")
    expect(tab.locator(".origin")).to_have_text("Added for one of the options.")


def test_a_failed_run_shows_its_cause_and_its_illegal_nodes(visit, tmp_path):
    target = write_rules(tmp_path, "legal Relu")
    model = parse("(float[4] x) => (int64[1, ?] y) { a = Relu(x) b = Relu(a) c = Relu(b) d = Relu(c) y = NonZero(d) }")
    with pytest.raises(rewrite.CheckFailed):
        rewritten(
            model,
            write_rules(tmp_path, "use fold", "fold.rules"),
            target=target,
            verify=True,
            report=tmp_path / "r.html",
        )
    tab = visit(tmp_path / "r.html")
    expect(tab.locator("#error")).to_contain_text("cannot be made legal")
    expect(tab.locator("svg .illegal .title")).to_have_text(["NonZero"])
    expect(tab.locator("#figures")).to_contain_text("not verified")


@pytest.mark.parametrize("second, verdict", [("Neg(x)", "verified"), ("acme.Odd(x)", "compared in part")])
def test_only_what_was_compared_is_called_verified(visit, tmp_path, second, verdict):
    model = parse(f"(float[4] x) => (float[4] y, float[4] z) {{ y = Relu(x) z = {second} }}", more=', "acme" : 1')
    rewritten(model, verify=True, report=tmp_path / "r.html")
    expect(visit(tmp_path / "r.html").locator("#figures dt").last).to_have_text(verdict)


def test_two_models_are_explored_side_by_side(visit, tmp_path):
    graphs = (f"(float[4] x) => (float[4] y) {{ a = Relu(x) b = {op}(a) y = Neg(b) }}" for op in ("Tanh", "Erf"))
    rewrite.diff(*(rewrite.load(parse(graph)) for graph in graphs)).save(tmp_path / "d.html")
    tab = visit(tmp_path / "d.html")
    expect(tab.locator("#view h2")).to_have_text("Tanh → Erf")
    box(tab, "Erf b").click()
    box(tab, "Relu a").click()
    tab.click(".tab:text-is('first')")
    expect(tab.locator("svg .removed .title")).to_have_text(["Tanh"])
    expect(tab.locator("svg .chosen .title")).to_have_text(["Relu"])


def test_a_difference_in_weights_is_put_in_words(visit, tmp_path):
    graph = "(float[9] x) => (float[9] y) <float[9] w = {1, 2, 3, 4, 5, 6, 7, 8, %d}> { y = Mul(x, w) }"
    rewrite.diff(*(rewrite.load(parse(graph % last)) for last in (9, 0))).save(tmp_path / "d.html")
    expect(visit(tmp_path / "d.html").locator(".difference")).to_have_text("operand 1 has other numbers")


def test_names_stay_text_and_10000_firings_draw_no_more_than_one(visit, tmp_path):
    model = parse("(float[4] x) => (float[4] y) { y = Relu(x) }")
    model.graph.node[0].name = name = "</script><!--<img src=x>$data"
    data = rewritten(model, write_rules(tmp_path, "Relu(x) => Max(x, 0)"))[1].to_dict()
    data["firings"] *= 10_000
    (tmp_path / "r.html").write_text(page_of(data), encoding="utf-8")
    tab = visit(tmp_path / "r.html")
    expect(tab.locator(".controls code")).to_have_text(name)
    expect(tab.locator("svg")).to_have_count(2)
    tab.get_by_label("next").click()
    expect(tab.get_by_label("firing")).to_have_value("2")
