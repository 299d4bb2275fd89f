"""Opening pages in headless Chromium, with no network."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]
# A report runs no script, so this one measures it from outside, in a frame of each width.
_MEASURE = """<script>
function colours(image) {
  const context = new OffscreenCanvas(64, 64).getContext("2d");
  context.drawImage(image, 0, 0, 64, 64);
  return new Set(new Uint32Array(context.getImageData(0, 0, 64, 64).data.buffer)).size;
}
function measured(page) {
  const all = selector => [...page.querySelectorAll(selector)];
  const width = page.documentElement.clientWidth, box = element => element.getBoundingClientRect();
  const outside = all("body *:not(path)").filter(each => box(each).right > width + 1 || box(each).left < -1);
  const spilling = all("td, dd, p, pre, h1, h2, h3").filter(each => each.scrollWidth > each.clientWidth + 2);
  return {
    overflowing: [...outside, ...spilling].map(each => each.outerHTML.slice(0, 200)),
    scrolls: page.documentElement.scrollWidth > width,
    figures: all("img").map(each => each.naturalWidth > 0 && box(each).width > 200 && colours(each) > 10),
    sketches: all("path").map(each => each.getBBox().width > 0),
    formulas: all("math").map(each => each.constructor.name === "MathMLElement" && box(each).height > 0),
    elements: [...new Set(all("*").map(each => each.localName))],
    text: page.body.textContent,
  };
}
onload = () => document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(frame => measured(frame.contentDocument)));
</script>"""


def chromium(*arguments):
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [CHROMIUM, *_FLAGS, f"--user-data-dir={profile}", *arguments]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout


def measured(pages, widths):
    """Return what the browser made of each page at each width, by (the page's stem, width)."""
    pairs = [(Path(page).absolute(), width) for page in pages for width in widths]
    frames = "".join(f'<iframe src="{page.as_uri()}" width="{width}"></iframe>' for page, width in pairs)
    outer = pairs[0][0].with_name("frames.htm")
    outer.write_text(f"<!doctype html><meta charset=utf-8>{_MEASURE}<body>{frames}", encoding="utf-8")
    dom = chromium("--allow-file-access-from-files", "--dump-dom", outer.as_uri())
    results = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
    return dict(zip([(page.stem, width) for page, width in pairs], results, strict=True))
