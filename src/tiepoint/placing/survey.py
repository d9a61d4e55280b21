"""What was measured in the field, brought into one local frame: GPS, control points and distances."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import InputError
from tiepoint.formats.control import ControlFile, Mark
from tiepoint.geometry.geodesy import LocalFrame
from tiepoint.geometry.reference_systems import geodetic_from_crs
from tiepoint.photos.photo import Photo

Distance = tuple[str, str, float]  # between two photos or two marked points, in metres
MAX_CONTROL_FROM_GPS_M = 5000.0
MAX_CLIMB_FROM_ZERO_M = 20.0  # a height of exactly 0 is believed where another fix is within this
MAX_SHARE_OUTSIDE = 0.2  # of the marks, before it is their size that is wrong
GRID_ORIGIN_STEP_M = 10_000.0  # within half of it, single precision keeps millimetres
MAX_SITE_DEG = 0.05
NO_SUCH_PHOTO, OUTSIDE = "no single photo has this name", "outside the photo"


@dataclass(frozen=True)
class Survey:
    """A position's z is NaN where its height is unknown."""

    frame: LocalFrame | None  # None where nothing has a place on the Earth
    crs: str | None  # of the control points
    grid_origin: Floats | None  # where those are in a local grid, the place in it that their positions count from
    fixes: dict[str, Floats]  # of photos
    has_hemispheres: bool  # otherwise the fixes may be mirrored, and their place is unknown
    control: dict[str, Floats]  # of marked points, which steer the model
    check: dict[str, Floats]  # of marked points, which only judge it
    marks: list[tuple[str, str, tuple[float, float]]]  # a label, a photo and a pixel
    unusable_marks: list[tuple[str, str, str]]  # a label, a photo and the reason
    distances: list[Distance]
    gps_accuracy_m: float | None
    control_accuracy_m: float | None
    warnings: list[str]
    has_rig_scale: bool = False  # the model comes in metres, by a rig's known baselines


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
    photo_named, marks, crs = _by_any_name(photos), control.marks if control else [], control.crs if control else None
    usable, unusable = _sorted_out(marks, photo_named, photos[0])
    surveyed = {mark.label: mark.position for mark in marks if np.isfinite(mark.position[0])}
    if unknown := set(check) - set(surveyed):
        raise InputError(f"There is no point {min(unknown)!r} to check. The points are {', '.join(surveyed)}.")
    coordinates = np.array(list(surveyed.values())).reshape(-1, 3)
    point_places = geodetic_from_crs(coordinates, crs) if crs and surveyed else np.empty((0, 3))
    names, fix_places, has_hemispheres = _fixes(photos if gps else [], point_places)
    if len(fix_places) and len(point_places):
        _check_near(fix_places, point_places)

    frame = next((LocalFrame.amid(each) for each in (point_places, fix_places) if len(each)), None)
    grid_origin = _grid_origin(coordinates) if surveyed and not crs else None
    if grid_origin is not None:
        coordinates = coordinates - grid_origin
    elif frame:
        coordinates = frame.from_geodetic(point_places)
    positions = dict(zip(surveyed, coordinates, strict=True))
    return Survey(
        frame,
        crs,
        grid_origin,
        dict(zip(names, frame.from_geodetic(fix_places), strict=True)) if frame else {},
        has_hemispheres,
        {label: position for label, position in positions.items() if label not in check},
        {label: position for label, position in positions.items() if label in check},
        usable,
        unusable,
        [_resolved(distance, {mark.label for mark in marks}, photo_named) for distance in distances],
        gps_accuracy_m,
        control_accuracy_m,
        control.warnings if control else [],
    )


def _fixes(photos: Sequence[Photo], point_places: Floats) -> tuple[list[str], Floats, bool]:
    """The photos' names and places. Hemispheres that a fix lacks are those of the control, or of the other fixes."""
    repeats = Counter(photo.gps[:2] for photo in photos if photo.gps)
    # A void fix is often good. It is stale where it repeats another.
    located = [each for each in photos if each.gps and not (each.gps_flaw == "void" and repeats[each.gps[:2]] > 1)]
    places = np.array([photo.gps for photo in located], float).reshape(-1, 3)
    heights = places[:, 2]
    if (np.abs(heights[heights != 0]) > MAX_CLIMB_FROM_ZERO_M).all():
        heights[heights == 0] = np.nan  # some receivers write 0 until they have a height
    is_unsigned = np.array([photo.gps_flaw == "unsigned" for photo in located], bool)
    if len(signed := point_places if len(point_places) else places[~is_unsigned]):
        places[is_unsigned, :2] = np.copysign(places[is_unsigned, :2], np.median(signed[:, :2], axis=0))
    return [photo.name for photo in located], places, len(signed) > 0 or not located


def _grid_origin(coordinates: Floats) -> Floats:
    middle, extent = np.median(coordinates[:, :2], axis=0), np.ptp(coordinates[:, :2], axis=0).max()
    if 0 < extent < MAX_SITE_DEG and 1 < np.abs(middle).max() <= 180:
        raise InputError("The control points look like degrees. Begin their file with its system, such as EPSG:4326.")
    return np.r_[GRID_ORIGIN_STEP_M * np.round(middle / GRID_ORIGIN_STEP_M) + 0.0, 0.0]


def _sorted_out(
    marks: list[Mark], photo_named: dict[str, Photo | None], example: Photo
) -> tuple[list[tuple[str, str, tuple[float, float]]], list[tuple[str, str, str]]]:
    """The usable marks, and the others with their reasons."""
    usable, unusable, outside = [], [], []
    for mark in marks:
        if not (photo := photo_named.get(_spelling(mark.photo))):
            unusable.append((mark.label, mark.photo, NO_SUCH_PHOTO))
        elif 0 <= mark.pixel[0] <= photo.width + 1 and 0 <= mark.pixel[1] <= photo.height + 1:
            usable.append((mark.label, photo.name, mark.pixel))
        else:
            unusable.append((mark.label, photo.name, OUTSIDE))
            outside.append(f"that on line {mark.line}: {photo.name} is stored as {photo.width}×{photo.height}")
    if len(outside) > MAX_SHARE_OUTSIDE * (len(usable) + len(outside)):
        raise InputError(
            f"{len(outside)} marks lie outside their photos, such as {outside[0]}. "
            "If the photos were resized or turned, the marks must be too."
        )
    if marks and not usable:
        raise InputError(f"No mark is in one of the photos: {marks[0].photo} is marked, and {example.name} is there.")
    return usable, unusable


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


def _resolved(distance: Distance, labels: set[str], photo_named: dict[str, Photo | None]) -> Distance:
    first, second, metres = distance
    if first != second and {first, second} <= labels:
        return first, second, metres
    one, other = photo_named.get(_spelling(first)), photo_named.get(_spelling(second))
    if one is None or other is None or one is other:
        raise InputError(f"A distance joins two photos, or two points marked in --gcp, but not {first} and {second}.")
    return one.name, other.name, metres
