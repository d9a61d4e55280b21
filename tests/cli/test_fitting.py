import json

import numpy as np
import pytest
from fitting_data import CASES, EXAMPLE_X, EXAMPLE_Y

from tiepoint.cli import run

CAMERA = ["--camera", "PINHOLE 1280 960 1000 1010 640 480"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{row},{y},{x},0.3\n" for row, (x, y) in enumerate(zip(EXAMPLE_X, EXAMPLE_Y, strict=True)))
    (tmp_path / "t.csv").write_text(f"id,height,$a_{{b$,error\n{rows}13,,1,0.3\n")
    return tmp_path


def facts_of(capsys, *arguments):
    assert run([*arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        *((name, [name.split("-")[0]]) for name in ("linear-3", "line", "plane", "circle", "sphere", "affine-2d")),
        *((name, [name.split("-")[0]]) for name in ("rigid-3d", "similarity-2d", "homography", "fundamental")),
        ("polynomial", ["polynomial", "--degree", "3"]),
        ("curve", ["curve", "--formula", "y = a*exp(-b*x) + c", "--start", "a=4, c=0"]),
        ("relative", ["relativepose", *CAMERA]),
        ("absolute", ["Absolute-Pose", *CAMERA]),
    ],
)
def test_every_model(rng, capsys, folder, name, model):
    case = CASES[name](rng, 200).spoilt(rng, outliers=0.2)
    np.savetxt("rows.txt", np.column_stack(case.data))
    assert case.error(np.array(facts_of(capsys, "ransac", *model, "rows.txt")["params"])) < 0.03
    assert run(["fit", *model, "rows.txt", "--loss", "tukey", "--plot", "fit.svg"]) == 0
    assert "inliers within" in capsys.readouterr().out
    assert "least squares" in (folder / "fit.svg").read_text()


def test_columns_flags_and_plot(capsys, folder):
    options = ["--columns", "3,Height", "--inliers", "flags.csv", "--plot", "fit.svg"]
    assert run(["ransac", "linear", "t.csv", *options]) == 0
    printed = capsys.readouterr()
    assert "1.74090898" in printed.out
    assert "Left out 1 row" in printed.err
    flags = np.genfromtxt("flags.csv", delimiter=",", names=True)
    assert flags["line"].tolist() == list(range(2, 16))
    assert flags["inlier"].tolist() == [1] * 12 + [0, 0]
    assert all(words in (folder / "fit.svg").read_text() for words in ("$a_{b$", "95% band", "outliers (1)"))


def test_sigmas_and_a_prior(capsys):
    facts = facts_of(
        capsys, "fit", "linear", "t.csv", "--sigma", "error", "--prior-mean", "0,2", "--prior-sigma", "inf,1e-9"
    )
    assert facts["columns"] == ["height", "$a_{b$"]
    assert facts["params"] == pytest.approx([EXAMPLE_Y @ (EXAMPLE_X - 2) / (EXAMPLE_Y @ EXAMPLE_Y), 2])


def test_the_planes_of_a_ply_cloud(rng, capsys, folder):
    points = np.vstack([CASES["plane"](rng, count).spoilt(rng).a for count in (900, 500)])
    header = "ply\nformat binary_little_endian 1.0\nelement vertex 1400\n" + "".join(
        f"property double {a}\n" for a in "xyz"
    )
    (folder / "cloud.PLY").write_bytes(f"{header}end_header\n".encode() + points.tobytes())
    facts = facts_of(
        capsys, "ransac", "plane", "cloud.PLY", "--max-models", "9", "--inliers", "f.csv", "--plot", "p.png"
    )
    assert [each["inlier_count"] for each in facts["models"]] == pytest.approx([900, 500], abs=10)
    assert set(np.loadtxt("f.csv", delimiter=",", skiprows=1)[:, 1]) >= {1, 2}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("fit banana t.csv", 2, "Unknown model"),
        ("fit linear absent.csv", 2, "Cannot read"),
        ("fit line t.csv", 2, "--columns"),
        ("fit linear t.csv --columns 2,weight", 2, "no column 'weight'"),
        ("fit polynomial t.csv", 2, "needs --degree"),
        ("fit linear t.csv --degree 2", 2, "does not take --degree"),
        ("fit linear t.csv --inliers ./t.csv", 2, "destroy"),
        ("fit linear t.csv --plot p.doc", 2, ".png"),
        ("fit curve t.csv --formula x.size*a", 2, "A formula may hold"),
        ("fit curve t.csv --formula print(a)", 2, "A formula may hold"),
        ("fit absolutepose t.csv --camera PINHOLE", 2, "WIDTH"),
        ("ransac linear t.csv --columns error,height", 1, "identical"),
        ("ransac linear t.csv --columns 3,2 --min-inliers 13 --threshold 1", 1, "No Linear"),
    ],
)
def test_errors(capsys, arguments, status, message):
    assert run(arguments.split()) == status
    assert message in capsys.readouterr().err
