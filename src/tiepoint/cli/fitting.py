"""`tiepoint fit` and `tiepoint ransac`: a table in; parameters with their errors, flags and a plot out."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tiepoint.cli.output import JsonFlag
from tiepoint.cli.reconstruct import OverwriteFlag
from tiepoint.errors import InputError


def _text(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, show_default=False)


_MODELS = (
    "linear, polynomial, curve, line, plane, circle, sphere, rigid, similarity, affine, homography, fundamental, "
    "relativepose or absolutepose."
)
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help=_MODELS)]
TablePath = Annotated[Path, typer.Argument(metavar="TABLE", help="Text with any usual separator, xlsx or PLY.")]
Columns = Annotated[str | None, _text("The columns, by name or by number from 1: x,y or 2,3.", "LIST")]
Sigma = Annotated[str | None, _text("The noise: a number, or the name of a column of them.", "SIGMA")]
Degree = Annotated[int | None, _text("Of a polynomial.")]
Formula = Annotated[str | None, _text('Of a curve, such as "a*exp(-b*x)+c" or "log(y) = a*x+b".')]
Start = Annotated[str | None, _text("For a curve's parameters, such as a=5,b=0.1. The default is 1.")]
Cameras = Annotated[list[str] | None, _text('For a pose: "PINHOLE 640 480 500 500 320 240". Twice for two.', "CAMERA")]
Decimal = Annotated[str | None, _text("The decimal mark, where the table leaves it in doubt.", "MARK")]
Sheet = Annotated[str | None, _text("The sheet of a workbook.", "NAME")]
Plot = Annotated[Path | None, _text("Draw the data, the fit and least squares: .png, .svg or .pdf.", "FILE")]
Inliers = Annotated[Path | None, _text("Write each row's line number, inlier flag and residual as CSV.", "FILE")]


def fit(
    model: ModelName,
    table: TablePath,
    columns: Columns = None,
    loss: Annotated[str, typer.Option(help="Also absolute, huber, soft_l1, cauchy, geman_mcclure, tukey.")] = "squared",
    scale: Annotated[float | None, _text("The loss's scale; by default from the data.")] = None,
    sigma: Sigma = None,
    prior_mean: Annotated[str | None, _text("A Gaussian prior's mean, such as 2,0.", "LIST")] = None,
    prior_sigma: Annotated[str | None, _text("Its sigmas; inf leaves a parameter free.", "LIST")] = None,
    degree: Degree = None,
    formula: Formula = None,
    start: Annotated[str | None, _text("Parameters to refine: 2,0. For a curve also a=5,b=0.1, or else 1.")] = None,
    camera: Cameras = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    plot: Plot = None,
    inliers: Inliers = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Fit a model to all rows of a table: by least squares, a robust loss, or with a prior."""
    from tiepoint.cli.fit_job import make_job
    from tiepoint.cli.fit_model import make_model, numbers
    from tiepoint.cli.fit_output import check_outputs, show_fits
    from tiepoint.cli.formula import read_formula
    from tiepoint.estimation.fit import fit as fit_model
    from tiepoint.estimation.losses import SQUARED, loss_code
    from tiepoint.estimation.prior import Prior
    from tiepoint.formats.tables.reading import read_table

    check_outputs(table, plot, inliers, overwrite)
    if (prior_mean is None) != (prior_sigma is None):
        raise InputError("A prior needs both --prior-mean and --prior-sigma.")
    prior = None
    if prior_mean is not None and prior_sigma is not None:
        prior = Prior(numbers(prior_mean, "--prior-mean"), numbers(prior_sigma, "--prior-sigma"))
    if scale is not None and loss_code(loss) == SQUARED:
        raise InputError("Least squares has no --scale. Choose a robust --loss, such as huber or tukey.")
    rows = read_table(table, decimal=decimal, sheet=sheet)
    curve = None if formula is None else read_formula(formula, rows.names)
    job = make_job(make_model(model, degree, camera or [], curve, start), curve, rows, columns, sigma)
    first = None if curve or start is None else numbers(start, "--start")
    result = fit_model(job.model, *job.data, loss=loss, scale=scale, sigma=job.sigma, prior=prior, start=first)
    show_fits(job, [result], loss.lower() + (" with a prior" if prior else ""), plot, inliers, as_json)


def ransac(
    model: ModelName,
    table: TablePath,
    columns: Columns = None,
    threshold: Annotated[float | None, _text("The largest residual of an inlier; by default from the data.")] = None,
    sigma: Sigma = None,
    scores: Annotated[str | None, _text("A column whose highest rows are tried first.", "COLUMN")] = None,
    confidence: Annotated[float, typer.Option(help="That no better model was missed.")] = 0.999,
    max_iterations: Annotated[int | None, _text("The most samples to draw.")] = None,
    min_inliers: Annotated[int, _text("Refuse a smaller consensus.")] = 0,
    sample_size: Annotated[int | None, _text("Rows in a sample; by default the fewest possible.")] = None,
    max_models: Annotated[int, typer.Option(help="Find up to this many structures, such as a cloud's planes.")] = 1,
    seed: int = 0,
    degree: Degree = None,
    formula: Formula = None,
    start: Start = None,
    camera: Cameras = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    plot: Plot = None,
    inliers: Inliers = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find the model that most rows of a table agree on, however many are wrong."""
    from tiepoint.cli.fit_job import make_job
    from tiepoint.cli.fit_model import make_model
    from tiepoint.cli.fit_output import check_outputs, show_fits
    from tiepoint.cli.formula import read_formula
    from tiepoint.estimation.ransac import ransac as find_one
    from tiepoint.estimation.several import ransac_all
    from tiepoint.formats.tables.reading import read_table

    check_outputs(table, plot, inliers, overwrite)
    if start is not None and formula is None:
        raise InputError("RANSAC finds its own start, except for a curve. To refine one, use tiepoint fit --start.")
    rows = read_table(table, decimal=decimal, sheet=sheet)
    curve = None if formula is None else read_formula(formula, rows.names)
    job = make_job(make_model(model, degree, camera or [], curve, start), curve, rows, columns, sigma, scores)
    options: dict[str, Any] = {
        "threshold": threshold,
        "sigma": job.sigma,
        "scores": job.scores,
        "confidence": confidence,
        "max_iterations": max_iterations,
        "min_inliers": min_inliers,
        "sample_size": sample_size,
        "seed": seed,
    }
    if max_models == 1:
        results = [find_one(job.model, *job.data, **options)]
    else:
        results = ransac_all(job.model, *job.data, max_models=max_models, **options)
    show_fits(job, results, "RANSAC", plot, inliers, as_json)
