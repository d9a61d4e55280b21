"""From a model's name and options on the command line to the model."""

import re

import numpy as np

from tiepoint import models
from tiepoint.cli.formula import function_of
from tiepoint.errors import InputError
from tiepoint.estimation.model import Model
from tiepoint.geometry.camera import Camera

_PLAIN = ("Linear", "Line", "Plane", "Circle", "Sphere", "Rigid", "Similarity", "Affine", "Homography", "Fundamental")


def make_model(
    name: str, degree: int | None, cameras: list[str], formula: str | None, start: str | None
) -> tuple[Model, list[str] | None]:
    """The model, and the names of its parameters where the user gave them."""
    spelling = re.sub("[-_ ]", "", name.lower())
    needs = {"polynomial": "--degree", "curve": "--formula", "relativepose": "--camera", "absolutepose": "--camera"}
    plain = {each.lower(): getattr(models, each) for each in _PLAIN}
    if spelling not in plain | needs:
        raise InputError(f"Unknown model {name!r}. Use one of {', '.join(plain | needs)}.")
    for option, value in {"--degree": degree, "--formula": formula, "--camera": cameras or None}.items():
        if (value is None) == (needs.get(spelling) == option):
            raise InputError(f"The {spelling} model {'needs' if value is None else 'does not take'} {option}.")
    if degree is not None:
        return models.Polynomial(degree), None
    if formula is not None:
        first = dict(re.findall(r"(\w+)\s*=\s*([^\s,;]+)", start or ""))
        function, names = function_of(formula, list(first))
        return models.Curve(function, numbers(" ".join(first.get(each, "1") for each in names), "--start")), names
    if cameras:
        first_camera, last_camera = _camera(cameras[0]), _camera(cameras[-1])
        if spelling == "absolutepose":
            return models.AbsolutePose(first_camera), None
        return models.RelativePose(first_camera, last_camera), None
    return plain[spelling](), None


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
