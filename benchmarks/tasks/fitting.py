"""Each model by least squares, under a robust loss and by RANSAC among 30% outliers, and what is done with a fit."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from fitting_peers import PEERS, make, own_ransac
from sklearn import linear_model

import tiepoint as tp
from tasks import Task
from tiepoint.estimation.losses import LOSSES
from tiepoint.report.fit_plot import plot_fits
from tiepoint.sklearn import RANSACRegressor

SIZES, UNIT = (200, 100_000), "rows"


def tasks(rows: int, work: Path) -> Iterator[Task]:
    for name, peers in PEERS.items():
        clean, spoilt = make(name, rows, 0, seed=7), make(name, rows, 0.3, seed=7)
        for method, case, own in (
            ("fit", clean, partial(tp.fit, clean.model, *clean.data)),
            ("Huber", spoilt, partial(tp.fit, spoilt.model, *spoilt.data, loss="huber", scale=2 * spoilt.noise)),
            ("ransac", spoilt, partial(own_ransac, spoilt, None)),
        ):
            peer_name, peer = peers.get(method, ("", None))
            yield Task(f"{name}: {method}", own, peer_name, peer and partial(peer, case))
        yield Task(f"{name}: ransac, no threshold", partial(tp.ransac, spoilt.model, *spoilt.data))
        yield Task(f"{name}: ransac and covariance", lambda case=spoilt: own_ransac(case, None).covariance)

    line = make("linear-3", rows, 0.3, seed=7)
    for loss in LOSSES[1:]:
        yield Task(f"linear-3: {loss}, no scale", partial(tp.fit, line.model, *line.data, loss=loss))
    yield Task("linear-3: prior", partial(tp.fit, line.model, *line.data, sigma=0.02, prior=tp.Prior(line.truth, 1)))
    found = own_ransac(line)
    yield Task("predict", partial(found.predict, line.a))
    yield Task("predict_sigma", partial(found.predict_sigma, line.a))
    yield Task("plot_fits", partial(plot_fits, work / "fit.png", [found], line.data, list("abcy"), "RANSAC"))
    own, peer = (kind(residual_threshold=0.08) for kind in (RANSACRegressor, linear_model.RANSACRegressor))
    yield Task("RANSACRegressor", partial(own.fit, *line.data), "scikit-learn", partial(peer.fit, *line.data))

    planes = np.vstack([make("plane", rows // 4, 0.2, seed).a for seed in range(4)])
    yield Task("ransac_all, four planes", partial(tp.ransac_all, tp.models.Plane(), planes, threshold=0.04))
    pairs = [make("relative", 200, 0.3, seed) for seed in range(rows // 200)]
    peer_name, peer = PEERS["relative"]["ransac"]
    batch = partial(tp.ransac_batch, pairs[0].model, [each.data for each in pairs], threshold=1.2)
    yield Task("ransac_batch, relative poses", batch, peer_name, lambda: list(map(peer, pairs)))
