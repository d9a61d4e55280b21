"""The models that `fit` and `ransac` take: one file a model, with its minimal solver, residual and step."""

from tiepoint.models.absolute_pose import AbsolutePose
from tiepoint.models.curve import Curve
from tiepoint.models.custom import Custom
from tiepoint.models.flats import Line, Plane
from tiepoint.models.fundamental import Fundamental
from tiepoint.models.homography import Homography
from tiepoint.models.linear import Affine, Linear, Polynomial
from tiepoint.models.relative_pose import RelativePose
from tiepoint.models.similarity import Rigid, Similarity
from tiepoint.models.spheres import Circle, Sphere

__all__ = [
    "AbsolutePose",
    "Affine",
    "Circle",
    "Curve",
    "Custom",
    "Fundamental",
    "Homography",
    "Line",
    "Linear",
    "Plane",
    "Polynomial",
    "RelativePose",
    "Rigid",
    "Similarity",
    "Sphere",
]
