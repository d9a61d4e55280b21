import json
from dataclasses import replace

import numpy as np
import pytest
from interruptions import snapshots, visible
from scenes import disturbed, make_scene

import tiepoint as tp
from tiepoint.cli import run


@pytest.fixture
def problem(rng, tmp_path):
    tp.write_scene(disturbed(make_scene(rng), rng), tmp_path / "in.txt")
    return str(tmp_path / "in.txt")


def test_the_printed_cost_is_that_of_the_written_scene(problem, tmp_path, capsys):
    options = ["--loss", "squared", "--json", "--covariance", str(tmp_path / "c.npz")]
    assert run(["adjust", problem, str(tmp_path / "out"), *options]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["converged"]
    assert facts["final_cost"] == pytest.approx(np.sum(tp.read_scene(tmp_path / "out").reprojection_errors() ** 2) / 2)
    assert np.load(tmp_path / "c.npz")["points"].shape == (60, 3, 3)


def test_what_is_left_out_goes_to_standard_error(problem, tmp_path, capsys):
    scene = tp.read_scene(problem)
    tp.write_scene(replace(scene, points=np.vstack([scene.points, [0, 0, 0]])), problem)
    assert run(["adjust", problem, str(tmp_path / "out.out"), "--free", "none"]) == 0
    printed = capsys.readouterr()
    assert "converged" in printed.out
    assert "fewer than two photos see them: 1." in printed.err
    assert tp.read_scene(tmp_path / "out.out").cameras == scene.cameras


def test_exit_statuses(problem, tmp_path, capsys):
    out = str(tmp_path / "out.txt")
    assert run(["adjust", str(tmp_path / "absent.txt"), out]) == 2
    assert run(["adjust", problem, out, "--loss", "l3"]) == 2
    tp.write_scene(tp.read_scene(problem).select_photos([0]), problem)
    assert run(["adjust", problem, out]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 3
    assert not (tmp_path / "out.txt").exists()


@pytest.mark.parametrize(
    ("theirs", "arguments"),
    [
        ("gcp_list.txt", "gcp_list.txt"),
        ("list.txt", "bundle.out"),
        ("model/points3D.ply", "model"),
        ("c.npz", "model --covariance c.npz"),
    ],
)
def test_the_files_of_others_need_overwrite(problem, tmp_path, monkeypatch, capsys, theirs, arguments):
    monkeypatch.chdir(tmp_path)
    (tmp_path / theirs).parent.mkdir(exist_ok=True)
    (tmp_path / theirs).write_bytes(b"mine")
    before = visible(tmp_path)
    assert run(["adjust", problem, *arguments.split()]) == 2 and "--overwrite" in capsys.readouterr().err
    assert visible(tmp_path) == before
    assert run(["adjust", problem, *arguments.split(), "--overwrite"]) == 0
    assert visible(tmp_path).get(theirs) != b"mine"


def test_the_input_is_never_replaced(problem, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "model", "bundle.out":
        tp.write_scene(tp.read_scene(problem), name)
    before = visible(tmp_path)
    for arguments in "in.txt in.txt", "model model --format colmap-text", "bundle.out list.txt":
        assert run(["adjust", *arguments.split(), "--overwrite"]) == 2
    assert visible(tmp_path) == before


def test_a_killed_rerun_leaves_a_whole_model(problem, tmp_path):
    assert run(["adjust", problem, str(tmp_path / "model"), "--fix-points"]) == 0
    with snapshots(tmp_path / "model", tmp_path / "killed") as copies:
        assert run(["adjust", problem, str(tmp_path / "model")]) == 0
    errors = {tp.read_scene(copy).reprojection_errors().sum() for copy in copies}
    assert len(errors) == 2 and tp.read_scene(tmp_path / "model").reprojection_errors().sum() in errors
