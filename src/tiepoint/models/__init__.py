"""The models that `fit` and `ransac` take: one file a model, with its minimal solver, residual and step."""

from tiepoint.estimation.fit import fit
from tiepoint.estimation.ransac import ransac
from tiepoint.models.absolute_pose import AbsolutePose
from tiepoint.models.fundamental import Fundamental
from tiepoint.models.homography import Homography
from tiepoint.models.relative_pose import RelativePose
from tiepoint.models.similarity import Rigid, Similarity

__all__ = ["AbsolutePose", "Fundamental", "Homography", "RelativePose", "Rigid", "Similarity", "fit", "ransac"]
