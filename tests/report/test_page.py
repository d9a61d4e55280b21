"""The report as a browser renders it."""

import html
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from photographs import CAMERA, GEODETIC_FROM_WORLD, POSES, VILLAGE, add_exif

import tiepoint as tp
from tiepoint.demo.captures import write_photos
from tiepoint.geometry.pose import centres_of

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
# Points at the first datum of each 2D plot, and notes what its label shows.
HOVERING = """<script>setTimeout(() => {
  for (const plot of document.querySelectorAll(".js-plotly-plot")) {
    if (plot.data[0].type === "scatter3d") continue;
    Plotly.Fx.hover(plot, [{curveNumber: 0, pointNumber: 0}]);
    add(main, "output", plot.querySelector(".hoverlayer").textContent);
  }
}, 500)</script>"""


def rendered(page, tmp_path):
    """The page's main element after its scripts have run, which they must do without an error."""
    (probe := tmp_path / "probe.html").write_bytes(page.read_bytes() + HOVERING.encode())
    flags = "headless no-first-run disable-background-networking disable-component-update disable-sync disable-quic "
    flags += "enable-unsafe-swiftshader enable-logging=stderr virtual-time-budget=2000 dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    ended = subprocess.run([*command, probe.as_uri()], capture_output=True, encoding="utf-8", timeout=120)
    assert not re.findall(r"CONSOLE.*(?:Uncaught|Content Security).*", ended.stderr)
    return re.search("<main>.*?</main>", ended.stdout, re.DOTALL)[0]


@pytest.mark.skipif(os.name == "nt", reason="such names cannot exist")
def test_every_section_is_drawn_and_names_stay_text(photos, tmp_path):
    for path, centre in zip(sorted(photos.iterdir()), centres_of(POSES), strict=True):
        add_exif(path, gps=GEODETIC_FROM_WORLD.transform(*centre), Model="<i>camera")
    (photos / "0000.jpg").rename(photos / (marked_up := "0000<b>&amp;%{x}$a$.jpg"))
    (photos / "<script>main.remove()<").mkdir()
    (photos / (scripted := "<script>main.remove()</script><!--.jpg")).touch()
    main = rendered(tp.reconstruct(photos, tmp_path / "out").folder / "report.html", tmp_path)

    assert re.findall("<h3[^>]*>(.*?)<", main) == [
        *("Photos left out", "Points and cameras", "Reprojection errors", "Pose uncertainty", "Calibration"),
        *("GPS, control and distances", "Match graph", "Time", "Photos"),
    ]
    assert main.count("js-plotly-plot") == 6 and "<canvas" in main and "±" in main
    cells = [html.unescape(cell) for cell in re.findall("<td[^>]*>(.*?)</td>", main)]
    assert {marked_up, scripted, "0 <i>camera"} <= set(cells)
    labels = [html.unescape(label) for label in re.findall("<output[^>]*>(.*?)</output>", main)]
    assert sum(marked_up in label for label in labels) == 3


def test_a_failed_capture_is_explained(tmp_path):
    for seed in range(3):
        write_photos(tmp_path / "photos" / str(seed), VILLAGE._replace(seed=seed), CAMERA, np.roll(POSES, seed, 0)[:1])
    with pytest.raises(tp.EstimationError, match=r"report\.html"):
        tp.reconstruct(tmp_path / "photos", tmp_path)
    main = rendered(tmp_path / "report.html", tmp_path)
    assert "No model" in main and "Photos left out" in main and "2/0000.jpg" in main
