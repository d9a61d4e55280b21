"""`tiepoint fit` and `tiepoint ransac`: a table in; parameters with their errors, flags and a plot out."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tiepoint.cli.output import JsonFlag, show, warn
from tiepoint.errors import InputError

if TYPE_CHECKING:
    from tiepoint.cli.fit_job import Job
    from tiepoint.estimation.result import Fit
    from tiepoint.formats.tables import Table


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
Formula = Annotated[str | None, _text('Of a curve, such as "a*exp(-b*x)+c".')]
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
    start: Start = None,
    camera: Cameras = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    plot: Plot = None,
    inliers: Inliers = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit a model to all rows of a table: by least squares, a robust loss, or with a prior."""
    from tiepoint.cli.fit_job import make_job, make_model, numbers
    from tiepoint.estimation.fit import fit as fit_model
    from tiepoint.estimation.prior import Prior
    from tiepoint.formats.tables import read_table

    _check_outputs(table, plot, inliers)
    if (prior_mean is None) != (prior_sigma is None):
        raise InputError("A prior needs both --prior-mean and --prior-sigma.")
    prior = None
    if prior_mean is not None and prior_sigma is not None:
        prior = Prior(numbers(prior_mean, "--prior-mean"), numbers(prior_sigma, "--prior-sigma"))
    chosen, names = make_model(model, degree, camera or [], formula, start)
    rows = read_table(table, decimal=decimal, sheet=sheet)
    sigmas, reserved = _sigmas(rows, sigma)
    job = make_job(chosen, rows, columns, reserved)
    result = fit_model(job.model, *job.data, loss=loss, scale=scale, sigma=sigmas, prior=prior)
    method = loss.lower() + (" with a prior" if prior else "")
    _report(job, rows, [result], method, names, plot, inliers, as_json)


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
    as_json: JsonFlag = False,
) -> None:
    """Find the model that most rows of a table agree on, however many are wrong."""
    from tiepoint.cli.fit_job import make_job, make_model
    from tiepoint.estimation.ransac import ransac as find_one
    from tiepoint.estimation.several import ransac_all
    from tiepoint.formats.tables import read_table

    _check_outputs(table, plot, inliers)
    chosen, names = make_model(model, degree, camera or [], formula, start)
    rows = read_table(table, decimal=decimal, sheet=sheet)
    sigmas, reserved = _sigmas(rows, sigma)
    ranking = [] if scores is None else [rows.find(scores)]
    job = make_job(chosen, rows, columns, reserved + ranking)
    options: dict[str, Any] = {
        **{"threshold": threshold, "sigma": sigmas, "scores": rows.values(ranking) if ranking else None},
        **{"confidence": confidence, "max_iterations": max_iterations, "min_inliers": min_inliers},
        **{"sample_size": sample_size, "seed": seed},
    }
    if max_models == 1:
        results = [find_one(job.model, *job.data, **options)]
    else:
        results = ransac_all(job.model, *job.data, max_models=max_models, **options)
    _report(job, rows, results, "RANSAC", names, plot, inliers, as_json)


def _check_outputs(table: Path, plot: Path | None, inliers: Path | None) -> None:
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise InputError(f"A plot is written as .png, .svg, .pdf or .jpg, not as {plot.name}.")
    for path in filter(None, (plot, inliers)):
        if path.exists() and table.exists() and path.samefile(table):
            raise InputError(f"Writing {path} would destroy the table. Choose another file.")


def _sigmas(table: "Table", sigma: str | None) -> tuple[Any, list[int]]:
    """The option's value, and the column that it came from."""
    try:
        return None if sigma is None else float(sigma), []
    except ValueError:
        column = [table.find(str(sigma))]
        return table.values(column), column


def _report(
    job: "Job",
    table: "Table",
    results: list["Fit"],
    method: str,
    names: list[str] | None,
    plot: Path | None,
    inliers: Path | None,
    as_json: bool,
) -> None:
    if inliers:
        _write_flags(inliers, table, results)
    if plot:
        from tiepoint.report.fit_plot import plot_fits

        plot_fits(plot, results, job.data, job.labels, method)
    if missing := results[0].missing_rows:
        warn(f"Left out {missing} row{'s' * (missing > 1)} with missing values.")
    for notice in {each.ambiguity for each in results if each.ambiguity}:
        warn(notice)
    each_facts = [_facts(each, names) for each in results]
    common = {"model": job.model.name, "method": method, "columns": job.labels, "rows": len(table.lines)}
    heading = "{model} by {method}, on {rows:,} rows; ".format(**common) + job.roles
    facts = common | {"missing_rows": missing} | each_facts[0] | ({"models": each_facts} if results[1:] else {})
    show(facts, "\n\n".join([heading, *map(_summary, each_facts)]), as_json=as_json)


def _facts(result: "Fit", names: list[str] | None) -> dict[str, Any]:
    kept = "params", "standard_errors", "covariance", "noise", "threshold", "scale", "ambiguity", "alternatives"
    facts = {name: getattr(result, name) for name in kept}
    return facts | {"param_names": names or result.param_names, "inlier_count": int(result.inliers.sum())}


def _summary(facts: dict[str, Any]) -> str:
    params, errors, names = facts["params"], facts["standard_errors"], facts["param_names"]
    if params.ndim == 1:
        width = max(map(len, names))
        lines = [
            f"{name:{width}} {value:17.10g} ± {error:.3g}"
            for name, value, error in zip(names, params, errors, strict=True)
        ]
    else:
        lines = [" ".join(f"{value:17.10g}" for value in row) for row in params]
        if errors.size == params.size:
            lines += ["Standard errors", *(" ".join(f"{e:17.3g}" for e in row) for row in errors.reshape(params.shape))]
        else:
            lines += [f"{name:13} ± {error:.3g}" for name, error in zip(names, errors, strict=True)]
    within = f" within {facts['threshold']:.3g}" if facts["threshold"] < float("inf") else ""
    return "\n".join([*lines, f"{facts['inlier_count']:,} inliers{within}; noise {facts['noise']:.3g}"])


def _write_flags(path: Path, table: "Table", results: list["Fit"]) -> None:
    """With several structures, the flag is the number of the row's own, from 1."""
    import numpy as np

    from tiepoint.files import replacing

    flags, residuals = np.zeros(len(table.lines), int), results[0].residuals.copy()
    for number, each in enumerate(results, 1):
        flags[each.inliers], residuals[each.inliers] = number, each.residuals[each.inliers]
    with replacing(path) as draft, draft.open("w") as file:
        file.write("line,inlier,residual\n")
        file.writelines(map("%d,%d,%.10g\n".__mod__, zip(table.lines, flags, residuals, strict=True)))
