"""Opens the HTML page in headless Chromium, and uses it as a reader would."""

import html
import json
import re
import subprocess

import numpy as np
import onnx
from onnx import numpy_helper
from PIL import Image
from profiled_models import ladder, residual_block

HELPERS = """
const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const fire = (element, type) => element.dispatchEvent(new Event(type, { bubbles: true }));
const heading = (title) => all("th").find((cell) => cell.textContent === title);
const column = (title) => all("tr[data-row]").map((line) => line.cells[heading(title).cellIndex].textContent);
const chosen = () => one("#details h2").textContent;
const filter = (text) => { one("#search").value = text; fire(one("#search"), "input"); };
"""


def chromium(page, *flags):
    quiet = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    headless = ["--headless", "--no-sandbox", "--disable-gpu", "--window-size=1400,900"]
    command = ["chromium", *headless, *quiet, f"--user-data-dir={page.parent / 'profile'}", *flags, page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def use(page, script):
    """Runs `script` once the page has drawn itself, and returns what it returns. Any error in the page fails."""
    listener = "<script>const errors = []; addEventListener('error', (event) => errors.push(event.message));</script>"
    driver = f"""<script>{{ {HELPERS}
      let answer = null;
      try {{ answer = (() => {{ {script} }})(); }} catch (error) {{ errors.push(error.stack); }}
      document.body.replaceChildren(Object.assign(document.createElement("pre"), {{
        textContent: JSON.stringify({{ answer, errors }}) }}));
    }}</script>"""
    driven = page.with_name("driven.html")
    driven.write_text(page.read_text().replace("<body>", "<body>" + listener, 1) + driver)
    result = json.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", chromium(driven, "--dump-dom"), re.DOTALL)[1]))
    assert result["errors"] == []
    return result["answer"]


def bench_page(brink, model):
    report = brink.json("bench", model, "-niter", 5, "--threads", 1, "--report", "page.html")
    return brink.folder / "page.html", report["counters"]


def test_the_page_of_a_benchmark(brink):
    names = ["</script><b>conv", "<!-- {{report}}", "a\"'&amp;", "add", "pool"]
    page, counters = bench_page(brink, residual_block(brink, names))
    assert not re.search(r"https?:|\bsrc=|<link|url\(", page.read_text())
    seen = use(
        page,
        """
        const seen = { first: chosen(), names: column("Layer"), markup: all("b").length };
        [seen.nodes, seen.edges, seen.bars] = [".node", ".edge", ".bar"].map((kind) => all(kind).length);
        seen.fills = all(".node rect:not(.halo)").map((box) => box.getAttribute("fill"));
        heading("Time (\u00b5s)").click();
        seen.sorted = column("Layer");
        heading("Time (\u00b5s)").click();
        seen.reversed = column("Layer");
        filter("MAXpool");
        seen.filtered = column("Layer");
        one("tr[data-row]").click();
        seen.clicked = [chosen(), one(".halo").parentNode.textContent];
        one("#measure").selectedIndex = 3;
        fire(one("#measure"), "change");
        one("#logarithmic").click();
        one("#zoom-out").click();
        seen.caption = one("#plot > text:last-child").textContent;
        return seen;
        """,
    )
    steps = [counter for counter in counters if counter["status"] == "executed"]
    times = {step["name"]: step["time_us"] for step in steps}
    assert seen["names"] == [counter["name"] for counter in counters]
    assert (seen["markup"], seen["nodes"], seen["edges"], seen["bars"]) == (0, len(steps), len(steps) - 1, len(steps))
    assert [times[name] for name in seen["sorted"][: len(steps)]] == sorted(times.values(), reverse=True)
    assert [times[name] for name in seen["reversed"][: len(steps)]] == sorted(times.values())
    assert seen["first"].startswith(seen["sorted"][0])
    assert seen["fills"][list(times).index(seen["sorted"][0])] == "rgb(128,0,38)"
    assert seen["filtered"] == ["pool"]
    assert seen["clicked"][0] == "pool (MaxPool)"
    assert "MaxPool" in seen["clicked"][1]
    assert seen["caption"].startswith("Arithmetic (%)")


def test_thousands_of_layers_are_all_in_reach_but_not_all_drawn(brink):
    page, counters = bench_page(brink, ladder(brink, 2000))
    seen = use(
        page,
        """
        const seen = { count: one("#count").textContent };
        for (const view of [one("#table-view"), one("#graph-view")]) {
          view.scrollTop = view.scrollHeight;
          fire(view, "scroll");
        }
        seen.last = [column("Layer").at(-1), all(".node").at(-1).textContent];
        seen.elements = all("*").length;
        filter("rung1234/");
        seen.filtered = column("Layer");
        return seen;
        """,
    )
    assert seen["count"] == f"{len(counters)} rows" == "4000 rows"
    assert seen["last"]
    assert all("rung1999/max" in text for text in seen["last"])
    assert seen["elements"] < 8000
    assert seen["filtered"] == ["rung1234/softmax", "rung1234/max"]


def test_the_page_of_a_check_opens_at_the_fault(brink):
    model = onnx.load(residual_block(brink))
    weights = next(tensor for tensor in model.graph.initializer if tensor.name == "w_side")
    weights.CopyFrom(numpy_helper.from_array(np.full((16, 32, 1, 1), np.nan, np.float32), "w_side"))
    onnx.save(model, brink.folder / "broken.onnx")
    brink("check", "broken.onnx", "--ref_m", "block.onnx", "--report", "page.html", status=1)
    page = brink.folder / "page.html"
    first, alert, marked = use(page, 'return [chosen(), one(".alert").textContent, all(".node.finding").length];')
    assert re.match(r"(beside|side|sum)\b", first)
    assert alert
    assert marked >= 1

    chromium(page, f"--screenshot={brink.folder / 'page.png'}")
    pixels = np.asarray(Image.open(brink.folder / "page.png").convert("RGB"))
    assert (pixels == [196, 24, 43]).all(axis=-1).sum() > 500  # The red of a finding.
