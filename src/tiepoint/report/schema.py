"""The content of report.json, which report.html shows. Lengths are in the model's unit; null stands for unknown."""

from typing import Literal, NotRequired, TypedDict

FORMAT_VERSION = 1


class PhotoFacts(TypedDict):
    name: str
    left_out: str | None  # the reason and a remedy
    keypoints: int
    model: int | None
    camera: int | None  # a row of its model's cameras
    observations: int
    error_px: float | None  # the mean reprojection error
    position: list[float] | None
    position_sigma: float | None  # along the least certain direction
    rotation_sigma_deg: float | None
    readout_motion: NotRequired[list[float]]  # of a rolling shutter, as in `Scene.readout_motions`


class CameraFacts(TypedDict):
    model: str
    width: int
    height: int
    device: str
    photos: int
    names: list[str]
    params: list[float]
    sigmas: list[float]  # 0 in a camera that the user fixed
    cam_from_rig: NotRequired[list[list[float]]]


class WeakLink(TypedDict):
    """The best link between two parts of a model, where even that is thin."""

    photos: list[str]
    shared_points: int
    photos_beyond: int  # in the smaller part
    advice: str


class Residual(TypedDict):
    """The model minus a measurement, in metres: east, north and up, or the length of a known distance."""

    name: str
    kind: Literal["gps", "control", "check", "distance"]
    residual_m: list[float | None]
    flagged: bool  # as a blunder, and kept out of the fit


class MarkFacts(TypedDict):
    label: str
    photo: str
    error_px: float | None
    flagged: bool
    reason: NotRequired[str | None]  # why it was not used


class Origin(TypedDict):
    latitude_deg: float
    longitude_deg: float
    height_m: float


class FrameFacts(TypedDict):
    """z is up, unless the poses were given. With an origin, x is east and y north."""

    unit: Literal["m", "arbitrary"]
    scaled_by: Literal["control", "gps", "distance", "rig"] | None
    origin: Origin | None  # on WGS 84
    proj: str | None  # the PROJ pipeline from longitude, latitude and height to the model
    crs: str | None  # what a survey export uses unless told otherwise
    control_crs: NotRequired[str | None]
    grid_origin: NotRequired[list[float] | None]  # the model's, in the control points' local grid
    accuracy_m: NotRequired[float | None]  # of the GPS or control as a whole, horizontally
    crs_accuracy_m: NotRequired[float]  # the same in OUT/survey, with the transformation's
    vertical_sigma_deg: NotRequired[float | None]  # how far z may be from up, where only the photos tell


class ModelFacts(TypedDict):
    folder: str
    photos: int
    points: int
    observations: int
    error_px: float
    error_bin_px: float
    error_counts: list[int]  # the last bin holds all larger errors too
    cameras: list[CameraFacts]
    weak_links: list[WeakLink]
    frame: FrameFacts
    point_sigma: NotRequired[float | None]  # the median; older reports lack it
    rig_frames: NotRequired[int]
    has_rolling_shutter: NotRequired[bool]
    gauge: str  # what the uncertainties are relative to
    residuals: list[Residual]
    rms_m: dict[str, float]  # of the residuals of each kind that are not flagged
    marks: list[MarkFacts]


class Report(TypedDict):
    format_version: int
    failure: str | None  # why there is no model
    control_failure: NotRequired[str]  # why the control points placed none
    warnings: list[str]
    photo_folder: str | None  # absolute, or relative to the output folder
    mask_folder: str | None
    has_database: bool  # False where the matches came from another tool's
    registered: int  # photos in any model
    models: list[ModelFacts]
    photos: list[PhotoFacts]
    pairs: list[list[int]]  # two rows of `photos`, and their number of verified matches
    seconds: dict[str, float]
