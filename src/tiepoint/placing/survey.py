"""What was measured in the field, brought into one local frame: GPS, control points and distances."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import InputError
from tiepoint.formats.control import ControlFile, Mark
from tiepoint.geometry.geodesy import LocalFrame, geodetic_from_crs
from tiepoint.photos.photo import Photo

Distance = tuple[str, str, float]  # between two photos or two marked points, in metres
MAX_CONTROL_FROM_GPS_M = 5000.0
MAX_CLIMB_FROM_ZERO_M = 20.0  # a height of exactly 0 is believed where another fix is within this


@dataclass(frozen=True)
class Survey:
    """A position's z is NaN where its height is unknown."""

    frame: LocalFrame | None  # None where nothing has a position
    crs: str | None  # of the control points
    fixes: dict[str, Floats]  # of photos
    control: dict[str, Floats]  # of marked points, which steer the model
    check: dict[str, Floats]  # of marked points, which only judge it
    marks: list[tuple[str, str, tuple[float, float]]]  # a label, a photo and a pixel
    distances: list[Distance]
    gps_accuracy_m: float | None
    control_accuracy_m: float | None
    absent: list[str]  # photos that are marked but not in the job


def make_survey(
    photos: Sequence[Photo],
    control: ControlFile | None = None,
    *,
    check: Sequence[str] = (),
    distances: Sequence[Distance] = (),
    gps: bool = True,
    gps_accuracy_m: float | None = None,
    control_accuracy_m: float | None = None,
) -> Survey:
    photo_named = _by_any_name(photos)
    marks = control.marks if control else []
    usable = [(mark, photo) for mark in marks if (photo := photo_named.get(_spelling(mark.photo)))]
    if marks and not usable:
        raise InputError(f"No mark is in one of the photos: {marks[0].photo} is marked, and {photos[0].name} is there.")
    for mark, photo in usable:
        _check_inside(mark, photo)

    surveyed = {mark.label: mark.position for mark in marks if np.isfinite(mark.position[0])}
    if unknown := set(check) - set(surveyed):
        raise InputError(f"There is no point {min(unknown)!r} to check. The points are {', '.join(surveyed)}.")
    fixes = {photo.name: photo.gps for photo in photos if gps and photo.gps}
    fix_places = point_places = np.array(list(fixes.values()), float).reshape(-1, 3)
    heights = fix_places[:, 2]
    if heights.any() and (np.abs(heights[heights != 0]) > MAX_CLIMB_FROM_ZERO_M).all():
        heights[heights == 0] = np.nan  # some receivers write 0 until they have a height
    if control and control.crs and surveyed:
        point_places = geodetic_from_crs(np.array(list(surveyed.values())), control.crs)
    frame = LocalFrame.amid(point_places) if len(point_places) else None
    positions = dict(zip(surveyed, frame.from_geodetic(point_places), strict=False)) if frame else {}

    if fixes and surveyed:
        _check_near(fix_places, point_places)

    labels = {mark.label for mark in marks}
    return Survey(
        frame,
        control.crs if control else None,
        dict(zip(fixes, frame.from_geodetic(fix_places), strict=True)) if frame else {},
        {label: position for label, position in positions.items() if label not in check},
        {label: position for label, position in positions.items() if label in check},
        [(mark.label, photo.name, mark.pixel) for mark, photo in usable],
        [_resolved(distance, labels, photo_named) for distance in distances],
        gps_accuracy_m,
        control_accuracy_m,
        sorted({mark.photo for mark in marks} - {mark.photo for mark, _ in usable}),
    )


def _spelling(name: str) -> str:
    return name.replace("\\", "/").replace("%20", " ").casefold()


def _by_any_name(photos: Sequence[Photo]) -> dict[str, Photo | None]:
    """A photo may be named in any letter case, and without its folder or suffix where that leaves no doubt."""
    shortened: dict[str, Photo | None] = {}
    for photo in photos:
        path = PurePosixPath(_spelling(photo.name))
        for name in {path.name, path.stem}:
            shortened[name] = None if name in shortened else photo
    return shortened | {_spelling(photo.name): photo for photo in photos}


def _check_near(fix_places: Floats, point_places: Floats) -> None:
    """A wrong UTM zone fits the photos as well as the right one. Only GPS can tell."""
    on_ground = LocalFrame.amid(point_places * (1, 1, 0)).from_geodetic(np.nan_to_num(fix_places) * (1, 1, 0))
    if (gap_m := np.linalg.norm(on_ground, axis=1).min()) > MAX_CONTROL_FROM_GPS_M:
        raise InputError(
            f"The control points lie {gap_m / 1000:.0f} km from the photos' GPS. Check their reference system, "
            "and that east comes before north; or pass --no-gps."
        )


def _check_inside(mark: Mark, photo: Photo) -> None:
    if not (0 <= mark.pixel[0] <= photo.width and 0 <= mark.pixel[1] <= photo.height):
        raise InputError(
            f"The mark on line {mark.line}, at {mark.pixel}, lies outside {photo.name}, which is stored as "
            f"{photo.width}×{photo.height}. If the photos were resized or turned, the marks must be too."
        )


def _resolved(distance: Distance, labels: set[str], photo_named: dict[str, Photo | None]) -> Distance:
    first, second, metres = distance
    if first != second and {first, second} <= labels:
        return first, second, metres
    one, other = photo_named.get(_spelling(first)), photo_named.get(_spelling(second))
    if one is None or other is None or one is other:
        raise InputError(f"A distance joins two photos, or two points marked in --gcp, but not {first} and {second}.")
    return one.name, other.name, metres
