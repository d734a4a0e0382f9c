"""The page as a browser runs it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from hintseg.review import write_report
from hintseg.runs import History

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")

DRIVER = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((node) => node.textContent);
const names = () => texts("#labels .name");
const press = (key) => document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const shown = (parent) => all(`${parent} img`).filter((img) => getComputedStyle(img).visibility === "visible");
function choose(name, value) {
  const [field] = all(`[name=${name}]`);
  field.value = value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
  return names();
}
for (const img of all("img")) img.loading = "eager";
addEventListener("load", () => {
  const seen = {};
  try { STEPS } catch (error) { seen.error = String(error); }
  document.body.replaceChildren(Object.assign(document.createElement("pre"), { textContent: JSON.stringify(seen) }));
});
</script>"""


def browse(run, steps):
    """Run JavaScript in the report's page, and return what it put in `seen`."""
    page = write_report(run)
    page.write_bytes(page.read_bytes() + DRIVER.replace("STEPS", steps).encode())
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={run.path.parent / 'profile'}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    result = subprocess.run(
        [CHROMIUM, *flags, "--dump-dom", page.as_uri()], capture_output=True, timeout=120, check=True
    )
    return json.loads(html.unescape(re.search(r"(?s)<pre>(.*)</pre>", result.stdout.decode())[1]))


def test_labels_are_ordered_and_filtered(run):
    steps = """
        seen.order = names();
        seen.reason = texts(".reason")[0];
        seen.loaded = [...new Set(all("img").map((img) => img.naturalWidth > 0))];
        seen.dogs = choose("category", "dog");
        choose("category", "");
        seen.trusted = choose("status", "ok");
        seen.trustedClicks = choose("kind", "point");
        seen.nothing = [choose("file", "zebra"), texts("output")];
    """
    assert browse(run, steps) == {
        "order": ["worst.png", "tagged.png", "boxes.png", "good.png", "waiting.png", "broken.png"],
        "reason": "The views disagree.",
        "loaded": [True],
        "dogs": ["boxes.png"],
        "trusted": ["tagged.png", "good.png"],
        "trustedClicks": ["good.png"],
        "nothing": [[], ["0 labels in 0 images"]],
    }


def test_keys_switch_overlays_and_move_through_enlarged_images(run):
    run.save_results(History([1], {"total": [1.0]}), [run.labels("tagged.png")])
    steps = """
        const layers = () => shown("dialog").map((img) => img.className);
        const width = () => all("dialog .picture")[0].getBoundingClientRect().width;
        all(".card")[0].click();
        seen.layers = layers();
        press("m"); press("U");
        seen.switched = layers();
        const before = width();
        press("z");
        seen.zoom = Math.round(10 * width() / before) / 10;
        press("ArrowRight"); press("ArrowDown");
        seen.next = [...texts("dialog[open] h3"), ...texts(".selected .score")];
        seen.predicted = texts("#predictions .line");
    """
    assert browse(run, steps) == {
        "layers": ["photo", "uncertainty", "masks", "hints"],
        "switched": ["photo", "hints"],
        "zoom": 2.1,
        "next": ["tagged.png", "0.80"],
        "predicted": ["cat × 2"],
    }


def test_a_long_run_is_shown_a_page_at_a_time(make_run, clicked):
    run = make_run({f"{number}.png": clicked(confidence=number / 30) for number in range(26)})
    steps = """seen.first = names().length; all("[data-turn='1']")[0].click(); seen.second = names();"""
    assert browse(run, steps) == {"first": 24, "second": ["24.png", "25.png"]}


def test_names_stay_text(make_run, clicked):
    name = """</script><u>"é' &amp; {{ 1 }} <!--"""
    run = make_run({name: clicked(name, reason=name)}, (name,))
    steps = """
        all(".card")[0].click();
        seen.markup = all("u").length;
        seen.texts = texts(".name, .line b, .reason, h3, #problems li");
        seen.filtered = choose("category", seen.texts[0]);
    """
    assert browse(run, steps) == {"markup": 0, "texts": [name] * 7, "filtered": [name]}
