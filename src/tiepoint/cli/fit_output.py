"""What `tiepoint fit` and `tiepoint ransac` print and write."""

from pathlib import Path
from typing import Any

import numpy as np

from tiepoint.cli.fit_job import Job
from tiepoint.cli.output import show, warn
from tiepoint.errors import InputError
from tiepoint.estimation.result import Fit
from tiepoint.files import Permission, replacing
from tiepoint.formats.tables.layout import Table


def check_outputs(table: Path, plot: Path | None, inliers: Path | None, overwrite: bool) -> None:
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise InputError(f"A plot is written as .png, .svg, .pdf or .jpg, not as {plot.name}.")
    Permission([table], overwrite).check(filter(None, (plot, inliers)))


def show_fits(
    job: Job, results: list[Fit], method: str, plot: Path | None, inliers: Path | None, as_json: bool
) -> None:
    if inliers:
        _write_flags(inliers, job.table, results)
    if plot:
        from tiepoint.report.fit_plot import plot_fits

        plot_fits(plot, results, job.data, job.labels, method)
    if missing := results[0].missing_rows:
        warn(f"Left out {missing} row{'s' * (missing > 1)} with missing values.")
    for notice in {each.ambiguity for each in results if each.ambiguity}:
        warn(notice)
    each_facts = [_facts(each, job.param_names) for each in results]
    common = {"model": job.model.name, "method": method, "columns": job.labels, "rows": len(job.table.lines)}
    heading = "{model} by {method}, on {rows:,} rows; ".format(**common) + job.roles
    facts = common | {"missing_rows": missing} | each_facts[0] | ({"models": each_facts} if results[1:] else {})
    show(facts, "\n\n".join([heading, *map(_summary, each_facts)]), as_json=as_json)


def _facts(result: Fit, names: list[str] | None) -> dict[str, Any]:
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


def _write_flags(path: Path, table: Table, results: list[Fit]) -> None:
    """With several structures, the flag is the number of the row's own, from 1."""
    flags, residuals = np.zeros(len(table.lines), int), results[0].residuals.copy()
    for number, each in enumerate(results, 1):
        flags[each.inliers], residuals[each.inliers] = number, each.residuals[each.inliers]
    with replacing(path) as draft, draft.open("w") as file:
        file.write("line,inlier,residual\n")
        file.writelines(map("%d,%d,%.10g\n".__mod__, zip(table.lines, flags, residuals, strict=True)))
