"""Photos in; camera poses, lens calibration and 3D points out.

Names are imported on first use, so that a command pays only for the parts that it runs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tiepoint import sources as sources  # notes the state of the files before any other is read
from tiepoint.errors import Error as Error
from tiepoint.errors import EstimationError as EstimationError
from tiepoint.errors import InputError as InputError

if TYPE_CHECKING:
    from tiepoint import models as models
    from tiepoint.bundle.adjust import Adjustment as Adjustment
    from tiepoint.bundle.adjust import adjust as adjust
    from tiepoint.bundle.priors import DistancePrior as DistancePrior
    from tiepoint.bundle.priors import IntrinsicPrior as IntrinsicPrior
    from tiepoint.bundle.priors import OrientationPrior as OrientationPrior
    from tiepoint.bundle.priors import PointPrior as PointPrior
    from tiepoint.bundle.priors import PositionPrior as PositionPrior
    from tiepoint.bundle.priors import ReadoutPrior as ReadoutPrior
    from tiepoint.estimation.fit import fit as fit
    from tiepoint.estimation.prior import Prior as Prior
    from tiepoint.estimation.ransac import ransac as ransac
    from tiepoint.estimation.result import Fit as Fit
    from tiepoint.estimation.several import ransac_all as ransac_all
    from tiepoint.estimation.several import ransac_batch as ransac_batch
    from tiepoint.formats.scenes import read_scene as read_scene
    from tiepoint.formats.scenes import write_scene as write_scene
    from tiepoint.geometry.camera import Camera as Camera
    from tiepoint.mapping.correspondences import map_tracks as map_tracks
    from tiepoint.mapping.correspondences import triangulate as triangulate
    from tiepoint.pipeline.exporting import export_model as export_model
    from tiepoint.pipeline.finished import Reconstruction as Reconstruction
    from tiepoint.pipeline.finished import read_reconstruction as read_reconstruction
    from tiepoint.pipeline.localizing import Localizer as Localizer
    from tiepoint.pipeline.reconstruction import reconstruct as reconstruct
    from tiepoint.scene.scene import Scene as Scene

__version__ = "0.2.0.dev0"

_MODULE_OF = {
    "reconstruct": "pipeline.reconstruction",
    "Reconstruction": "pipeline.finished",
    "read_reconstruction": "pipeline.finished",
    "export_model": "pipeline.exporting",
    "Localizer": "pipeline.localizing",
    "map_tracks": "mapping.correspondences",
    "triangulate": "mapping.correspondences",
    "Adjustment": "bundle.adjust",
    "adjust": "bundle.adjust",
    "DistancePrior": "bundle.priors",
    "IntrinsicPrior": "bundle.priors",
    "OrientationPrior": "bundle.priors",
    "PointPrior": "bundle.priors",
    "PositionPrior": "bundle.priors",
    "ReadoutPrior": "bundle.priors",
    "models": "models",
    "fit": "estimation.fit",
    "ransac": "estimation.ransac",
    "ransac_all": "estimation.several",
    "ransac_batch": "estimation.several",
    "Fit": "estimation.result",
    "Prior": "estimation.prior",
    "Camera": "geometry.camera",
    "Scene": "scene.scene",
    "read_scene": "formats.scenes",
    "write_scene": "formats.scenes",
}
__all__ = ["Error", "EstimationError", "InputError", *_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'tiepoint' has no attribute {name!r}")
    module = import_module(f"tiepoint.{_MODULE_OF[name]}")
    globals()[name] = module if name == "models" else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
