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
        *((f"fit curve t.csv --formula {text}", 2, "A formula may hold") for text in ("a@x", "a*exp", "pi(x)", "a|x")),
        *((f"fit curve t.csv --formula {text}", 2, "on one side only") for text in ("y=a*y+x", "y-b=a*x", "a*x+b=0")),
        ("fit curve t.csv --formula y=a=x", 2, "one = at most"),
        ("fit curve t.csv --formula a*t+b", 2, "curve in x"),
        ("fit curve t.csv --formula y=2*x", 2, "no parameter"),
        ("fit curve t.csv --formula a*x*" + "9" * 400, 2, "Cannot read"),
        ("fit curve t.csv --columns 2,3 --formula a*x*9^9^9", 2, "Cannot work out"),
        ("fit curve t.csv --columns 2,3 --formula a*x*(-1)^0.5", 2, "negative"),
        ("fit curve t.csv --formula height=a*x", 2, "in doubt"),
        *(
            (f"fit curve t.csv --formula a*x+b --start {text}", 2, "--start")
            for text in ("5", "c=1", "a=1,2", "a=1,a=2")
        ),
        ("fit linear t.csv --columns 3,2 --start 1,2,3", 2, "start must be"),
        ("ransac linear t.csv --start 1,2", 2, "own start"),
        ("fit linear t.csv --scale 1", 2, "--loss"),
        ("fit linear t.csv --sheet data", 2, "not an xlsx"),
        ("fit absolutepose t.csv --camera A --camera B", 2, "--camera once"),
        ("fit absolutepose t.csv --camera PINHOLE", 2, "WIDTH"),
        ("ransac linear t.csv --columns error,height", 1, "identical"),
        ("ransac linear t.csv --columns 3,2 --min-inliers 13 --threshold 1", 1, "No Linear"),
    ],
)
def test_errors(capsys, arguments, status, message):
    assert run(arguments.split()) == status
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("formula", "header", "response", "predictor"),
    [
        ("log(y) = a*x + b", "x,y", lambda x, y: np.log(y), 0),
        ("a*x + b == log(y)", "y2,y3", lambda x, y: np.log(y), 0),
        ("a*x + b = y", "x,y", lambda x, y: y, 0),
        ("y/x = a*x + b", "a,b", lambda x, y: y / x, 0),
        ("f(x) = a*x + b", "x,y", lambda x, y: y, 0),
        ("z = a*x + b", "time,mass", lambda x, y: y, 0),
        ("1/mass = a*time + b", "Time,Mass", lambda x, y: 1 / y, 0),
        ("time = a*mass + b", "time,mass", lambda x, y: x, 1),
        ("time = a*x + b", "time,mass", lambda x, y: x, 1),
        ("x = a*y + b", "x,y", lambda x, y: x, 1),
        ("x = a*y + b", "time,mass", lambda x, y: x, 1),
    ],
)
def test_both_sides_of_a_formula_count(rng, capsys, formula, header, response, predictor):
    x = rng.uniform(1, 5, 30)
    rows = np.column_stack([x, np.exp(rng.normal(1 - x / 2, 0.05))])
    np.savetxt("rows.csv", rows, delimiter=",", header=header, comments="")
    expected = np.polyfit(rows[:, predictor], response(*rows.T), 1)
    assert facts_of(capsys, "fit", "curve", "rows.csv", "--formula", formula)["params"] == pytest.approx(expected)


def test_the_sigma_of_y_is_carried_to_its_logarithm(capsys):
    facts = facts_of(capsys, "fit", "curve", "t.csv", "--formula", "log(y)=a*x+b", "--columns", "3,2", "--sigma", "0.3")
    expected, covariance = np.polyfit(EXAMPLE_X, np.log(EXAMPLE_Y), 1, w=EXAMPLE_Y / 0.3, cov="unscaled")
    np.testing.assert_allclose(facts["params"], expected, rtol=1e-6)
    np.testing.assert_allclose(facts["covariance"], covariance, rtol=1e-5)


def test_a_start_chooses_among_optima(capsys):
    x = np.arange(1.0, 41)
    np.savetxt("rows.csv", np.column_stack([x, np.where(x % 2, 2 * x, -x)]))
    for slope in 2, -1:
        options = ["--start", f"{slope + 0.01},0", "--loss", "tukey", "--scale", "1"]
        assert facts_of(capsys, "fit", "linear", "rows.csv", *options)["params"] == pytest.approx([slope, 0], abs=1e-6)
