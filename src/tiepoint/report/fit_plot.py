"""A picture of a fit: the data, its outliers, the model with its confidence band, and least squares for contrast."""

import contextlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tiepoint.arrays import Floats, Mask
from tiepoint.errors import Error
from tiepoint.estimation.fit import fit
from tiepoint.estimation.result import Fit
from tiepoint.files import replacing
from tiepoint.models import Circle, Line, Plane
from tiepoint.process import held, ignored_warnings

MAX_DRAWN_ROWS = 20_000
_COLOURS = ("#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294", "#8c510a")
_OUTLIER_COLOUR, _PLAIN_COLOUR = "#999999", "#d55e00"
_VIEW_SPANS = 1.5  # outliers are shown up to this many of the inliers' extents away
_TRACE_POINTS = 300


def plot_fits(path: Path, fits: Sequence[Fit], data: Sequence[Floats], labels: Sequence[str], method: str) -> None:
    """`data` is what was fitted, and `labels` names its columns."""
    plain = None
    if method != "squared":
        with contextlib.suppress(Error):
            plain = fit(fits[0].model, *data)
    # Labels are the user's text, not formulas, and may hold letters that the font lacks.
    plain_text = partial(rc_context, {"text.parse_math": False, "text.usetex": False})
    with held("Matplotlib's text", plain_text), ignored_warnings(message="Glyph"):
        figure = Figure((11, 5), dpi=110, layout="constrained")
        main, side = figure.subplots(width_ratios=(2, 1), ncols=2)
        _draw_data(main, fits, plain, np.column_stack(data), list(labels), method)
        _draw_residuals(side, fits[0], plain, method)
        figure.legend(*main.get_legend_handles_labels(), loc="outside lower center", ncols=7, frameon=False)
        with replacing(Path(path)) as draft:
            figure.savefig(draft)


def _draw_data(
    axes: Axes, fits: Sequence[Fit], plain: Fit | None, rows: Floats, labels: list[str], method: str
) -> None:
    first, model = fits[0], fits[0].model
    view: Floats = np.eye(rows.shape[1], 2)
    if isinstance(model, Plane):
        view, labels = _edge_on(first, rows), ["along the plane", "along its normal"]
    points = rows @ view if isinstance(model, Plane) else rows[:, :2]
    if model.is_regression and rows.shape[1] > 2:
        points = np.column_stack([rows[:, -1] - first.residuals, rows[:, -1]])
        labels = [f"predicted {labels[-1]}", labels[-1]]
        axes.axline((float(np.nanmedian(points[:, 0])),) * 2, slope=1, color=_COLOURS[0], label=method)
    inliers = np.logical_or.reduce([each.inliers for each in fits])
    outliers = ~inliers & np.isfinite(points).all(axis=1)
    hidden = _frame(axes, points, inliers, outliers)
    if outliers.any():
        note = f", {hidden:,} out of view" if hidden else ""
        _scatter(axes, points, outliers, _OUTLIER_COLOUR, "x", f"outliers ({outliers.sum():,}{note})")
    is_traced = isinstance(model, Line | Circle | Plane) or (model.is_regression and rows.shape[1] == 2)
    for number, each in enumerate(fits):
        colour = _COLOURS[number % len(_COLOURS)]
        _scatter(axes, points, each.inliers, colour, "o", f"inliers ({each.inliers.sum():,})" if number < 3 else None)
        if is_traced and not (number and isinstance(model, Plane)):
            line, reach = _trace(each, rows, each.inliers if fits[1:] else inliers | outliers, view, axes)
            axes.plot(*line.T, color="black" if not fits[1:] else colour, lw=1.2, label=None if number else method)
            band = np.vstack([line + reach, (line - reach)[::-1]])
            axes.fill(*band.T, color=colour, alpha=0.25, lw=0, label=None if number else "95% band")
    if is_traced and plain is not None:
        line, _ = _trace(plain, rows, inliers, view, axes)
        axes.plot(*line.T, color=_PLAIN_COLOUR, ls="--", label="least squares")
    if not model.is_regression and not isinstance(model, Plane):
        axes.set_aspect("equal")
    if model.has_heavy_tails:
        axes.invert_yaxis()  # as in the image
    axes.set(xlabel=labels[0], ylabel=labels[1], title=f"{model.name} by {method}")


def _edge_on(plane: Fit, rows: Floats) -> Floats:
    """The longest direction within the plane and its normal, as columns."""
    on_plane = plane.predict(_thinned(rows[plane.inliers]))
    along = np.linalg.svd(on_plane - on_plane.mean(axis=0), full_matrices=False)[2][0]
    return np.column_stack([along, plane.params[:3]])


def _frame(axes: Axes, points: Floats, inliers: Mask, outliers: Mask) -> int:
    """Show the inliers and the outliers near them. Return how many are left out."""
    core = points[inliers] if inliers.any() else points[outliers]
    low, high = core.min(axis=0), core.max(axis=0)
    reach = _VIEW_SPANS * np.maximum(high - low, (high - low).max() / 2)
    near = outliers & ((points >= low - reach) & (points <= high + reach)).all(axis=1)
    low, high = points[inliers | near].min(axis=0), points[inliers | near].max(axis=0)
    margin = 0.05 * np.where(high > low, high - low, 1.0)
    axes.set(xlim=(low[0] - margin[0], high[0] + margin[0]), ylim=(low[1] - margin[1], high[1] + margin[1]))
    return int(np.count_nonzero(outliers & ~near))


def _thinned(values: Floats, among: int | None = None) -> Floats:
    return values[:: 1 + (among or len(values)) // MAX_DRAWN_ROWS]


def _scatter(axes: Axes, points: Floats, rows: Mask, colour: str, marker: str, label: str | None) -> None:
    size = float(np.clip(60 / np.sqrt(min(len(points), MAX_DRAWN_ROWS)), 1.2, 6))
    style = {"color": colour, "marker": marker, "ms": size, "mew": size / 5, "ls": "", "rasterized": size < 2}
    axes.plot(*_thinned(points[rows], len(points)).T, label=label, **style)  # type: ignore[arg-type]


def _trace(fitted: Fit, rows: Floats, among: Mask, view: Floats, axes: Axes) -> tuple[Floats, Floats]:
    """Points along the model in the view, and how far its confidence band reaches from each."""
    share = np.linspace(0, 1, _TRACE_POINTS)[:, None]
    if fitted.model.is_regression:
        low, high = np.clip([np.nanmin(rows[among, 0]), np.nanmax(rows[among, 0])], *axes.get_xlim())
        x = low + share * (high - low)
        with np.errstate(all="ignore"):
            return np.column_stack([x, fitted.predict(x)]), np.outer(fitted.predict_sigma(x), [0, fitted.margin()])
    if isinstance(fitted.model, Circle):
        normals = np.hstack([np.cos(2 * np.pi * share), np.sin(2 * np.pi * share)])
        points = fitted.params[:2] + fitted.params[2] * normals
    else:
        normals, members = (
            fitted.params[None, :-1],
            _thinned(rows[fitted.inliers & among if fitted.inliers.any() else among]),
        )
        along = view[:, 0] if len(view) == 3 else normals[0, ::-1] * [1, -1]
        centre = members.mean(axis=0)
        offsets = (members - centre) @ along
        points = fitted.predict(centre + (offsets.min() + share * np.ptp(offsets)) * along)
    sigmas = np.linalg.norm(fitted.predict_sigma(points), axis=1, keepdims=True)
    return points @ view, fitted.margin() * sigmas * normals @ view


def _draw_residuals(axes: Axes, fitted: Fit, plain: Fit | None, method: str) -> None:
    for each, colour, style, label in (fitted, _COLOURS[0], "-", method), (plain, _PLAIN_COLOUR, "--", "least squares"):
        if each is not None:
            sizes = np.sort(np.abs(_thinned(each.residuals[~np.isnan(each.residuals)])))
            shares, shown = np.arange(1, len(sizes) + 1) / len(sizes) * 100, (sizes > 0) & np.isfinite(sizes)
            shown &= shares >= 1
            axes.step(sizes[shown], shares[shown], where="post", color=colour, ls=style, label=label)
            if shown.any():
                axes.set_xscale("log")
                axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
    axes.set(xlabel="size of residual", ylabel="% of rows within it", ylim=(0, 102), title="Residuals")
    axes.legend(loc="upper left", frameon=False)
