"""NIST's Statistical Reference Datasets for nonlinear regression, from both starts."""

import re

import numpy as np
from numpy import arctan2, cos, exp, pi, sin

import tiepoint as tp


def rational(x, b):
    split = (len(b) + 1) // 2
    return np.polyval(b[:split][::-1], x) / np.polyval([*b[split:][::-1], 1], x)


def waves(x, b):
    periods = (12, b[1], b[2]), b[3:6], b[6:9]
    return b[0] + sum(c * cos(2 * pi * x / period) + s * sin(2 * pi * x / period) for period, c, s in periods)


CURVES = {
    "Bennett5": lambda x, b: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD Misra1a": lambda x, b: b[0] * (1 - exp(-b[1] * x)),
    "Chwirut1 Chwirut2": lambda x, b: exp(-b[0] * x) / (b[1] + b[2] * x),
    "DanWood": lambda x, b: b[0] * x ** b[1],
    "ENSO": waves,
    "Eckerle4": lambda x, b: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1 Gauss2 Gauss3": lambda x, b: (
        b[0] * exp(-b[1] * x) + sum(b[i] * exp(-(((x - b[i + 1]) / b[i + 2]) ** 2)) for i in (2, 5))
    ),
    "Hahn1 Kirby2 Thurber": rational,
    "Lanczos1 Lanczos2 Lanczos3": lambda x, b: sum(b[i] * exp(-b[i + 1] * x) for i in (0, 2, 4)),
    "MGH09": lambda x, b: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda x, b: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda x, b: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1b": lambda x, b: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda x, b: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda x, b: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda x, b: b[0] - b[1] * x[:, 0] * exp(-b[2] * x[:, 1]),
    "Rat42": lambda x, b: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda x, b: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda x, b: b[0] - b[1] * x - arctan2(b[2], x - b[3]) / pi,
}


def test_certified_values(shared_data):
    missed, tried = [], 0
    for names, curve in CURVES.items():
        for name in names.split():
            lines = (shared_data / "nist" / f"{name}.dat").read_text().splitlines()
            *starts, params, errors = np.array(
                [line.split()[2:] for line in lines if re.match(r" +b\d+ = ", line)], float
            ).T
            y, *x = np.loadtxt(lines[60:]).T
            for number, start in enumerate(starts, 1):
                tried += 1
                try:
                    fit = tp.fit(
                        tp.models.Curve(curve, start), np.squeeze(np.transpose(x)), np.log(y) if name == "Nelson" else y
                    )
                    np.testing.assert_allclose(fit.params, params, rtol=1e-4)
                except (tp.EstimationError, AssertionError):
                    missed.append(f"{name} from start {number}")
                    continue
                if name != "Lanczos1":  # its residuals are rounding errors
                    np.testing.assert_allclose(fit.standard_errors, errors, rtol=1e-3, err_msg=name)
    assert tried == 54
    assert not missed
