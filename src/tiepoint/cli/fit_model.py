"""From a model's name and options on the command line to the model."""

import re

import numpy as np

from tiepoint import models
from tiepoint.cli.formula import Formula
from tiepoint.errors import InputError
from tiepoint.estimation.model import Model
from tiepoint.geometry.camera import Camera

_PLAIN = ("Linear", "Line", "Plane", "Circle", "Sphere", "Rigid", "Similarity", "Affine", "Homography", "Fundamental")
_NAMED_NUMBER = re.compile(r"(\w+)\s*=\s*([^\s,;]+)")


def make_model(name: str, degree: int | None, cameras: list[str], formula: Formula | None, start: str | None) -> Model:
    """`start` is a curve's."""
    spelling = re.sub("[-_ ]", "", name.lower())
    needs = {"polynomial": "--degree", "curve": "--formula", "relativepose": "--camera", "absolutepose": "--camera"}
    plain = {each.lower(): getattr(models, each) for each in _PLAIN}
    if spelling not in plain | needs:
        raise InputError(f"Unknown model {name!r}. Use one of {', '.join(plain | needs)}.")
    for option, value in {"--degree": degree, "--formula": formula, "--camera": cameras or None}.items():
        if (value is None) == (needs.get(spelling) == option):
            raise InputError(f"The {spelling} model {'needs' if value is None else 'does not take'} {option}.")
    if degree is not None:
        return models.Polynomial(degree)
    if formula is not None:
        return models.Curve(formula.curve, _start_of(formula.param_names, start))
    if cameras:
        if len(cameras) > (most := 1 if spelling == "absolutepose" else 2):
            raise InputError(f"The {spelling} model takes --camera {('once', 'once or twice')[most - 1]}.")
        first_camera, last_camera = _camera(cameras[0]), _camera(cameras[-1])
        return models.AbsolutePose(first_camera) if most == 1 else models.RelativePose(first_camera, last_camera)
    return plain[spelling]()


def _start_of(names: list[str], text: str | None) -> list[float]:
    """By name, with 1 for the rest; or a number for each, in the order in which they are printed."""
    if text is not None and "=" not in text and len(values := numbers(text, "--start")) == len(names):
        return values
    pairs = _NAMED_NUMBER.findall(text or "")
    if _NAMED_NUMBER.sub("", text or "").strip(" ,;") or len(dict(pairs).keys() & names) < len(pairs):
        raise InputError(
            f"The formula's parameters are {', '.join(names)}. --start takes each once at most, as in "
            f"{names[0]}=0.5, or a number for each; not {text!r}."
        )
    return numbers(" ".join(dict(pairs).get(each, "1") for each in names), "--start")


def numbers(text: str, option: str) -> list[float]:
    try:
        return [float(word) for word in re.split(r"[\s,;]+", text.strip())]
    except ValueError as error:
        raise InputError(f"{option} takes numbers parted by commas or spaces, not {text!r}.") from error


def _camera(text: str) -> Camera:
    model, *rest = re.split(r"[\s,]+", text.strip())
    if len(rest) < 3:
        raise InputError(f'--camera takes "MODEL WIDTH HEIGHT PARAMS...", as in cameras.txt, not {text!r}.')
    width, height, *params = np.nan_to_num(numbers(" ".join(rest), "--camera"), posinf=0, neginf=0)
    return Camera(model, int(width), int(height), params)
