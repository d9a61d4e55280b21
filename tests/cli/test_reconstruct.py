import contextlib
import json
import os
import subprocess
import sys

import pytest
from PIL import Image

from tiepoint.cli import run


def test_help_loads_nothing_heavy():
    ended = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tiepoint", "--help"], capture_output=True, text=True
    )
    assert ended.returncode == 0 and "reconstruct" in ended.stdout
    assert not {"numpy", "numba", "rich"} & {line.split("|")[-1].strip() for line in ended.stderr.splitlines()}


def test_a_second_process_compiles_nothing(village, village_job, tmp_path):
    command = [sys.executable, "-m", "tiepoint", "reconstruct", village, tmp_path, "--json"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert json.loads(ended.stdout)["models"] == village_job.report["models"]


@pytest.mark.skipif(os.name == "nt", reason="such names cannot exist")
def test_the_summary_names_what_was_left_out_as_plain_text(photos, tmp_path, capsys):
    (photos / "[red]\x1b[2J.jpg").touch()
    assert run(["reconstruct", str(photos), str(tmp_path / "out")]) == 0
    out, err = capsys.readouterr()
    assert "Registered 8 of 9 photos" in out and "[red]\\x1b[2J.jpg" in err and "\x1b" not in err


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("reconstruct missing out", 2),
        ("reconstruct one out", 1),
        ("reconstruct one/a.jpg out", 2),
        ("reconstruct one out --fix-camera", 2),
        ("export one dest --format splat", 2),
        ("localize one one/a.jpg", 2),
    ],
)
def test_a_failure_is_one_line(tmp_path, monkeypatch, capsys, arguments, status):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "one").mkdir()
    Image.new("L", (64, 64)).save("one/a.jpg")
    assert run(arguments.split()) == status
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == 1 and [path.name for path in tmp_path.iterdir()] == ["one"]


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_a_terminal_gets_bars(village, tmp_path):
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "tiepoint", "reconstruct", village, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        shown = b""
        with (
            contextlib.suppress(OSError),
            os.fdopen(screen, "rb", buffering=0) as reader,
        ):  # Linux ends it with an error
            while piece := reader.read(4096):
                shown += piece
    assert all(word in shown for word in (b"Features", b"Matching", b"Mapping", b"8/8", b"0:00:0"))


def test_localize_reports_each_photo(village, village_job, tmp_path, capsys):
    Image.new("L", (64, 64)).save(tmp_path / "blank.jpg")
    assert (
        run(["localize", *map(str, (village_job.folder, village / "0002.jpg", tmp_path / "blank.jpg")), "--json"]) == 1
    )
    found, lost = json.loads(capsys.readouterr().out)["photos"]
    assert found["position"] == pytest.approx(village_job.scene.centres[2], abs=0.002)
    assert not lost["found"] and "not in this scene" in lost["reason"]


def test_verbose_tells_the_decisions_on_standard_error(village, tmp_path, capsys):
    assert run(["reconstruct", str(village), str(tmp_path), "--verbose", "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["registered"] == 8 and "pairs agree on 8 photos" in printed.err
