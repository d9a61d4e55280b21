"""The caller's choice of the intrinsics to free, checked and turned into an array."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from tiepoint.arrays import Mask
from tiepoint.bundle.options import Names, SharedLens
from tiepoint.bundle.unknowns import TERMS_OF_DIRECTION, FreeTerms, directions_of
from tiepoint.errors import InputError
from tiepoint.geometry.camera import PARAM_NAMES, SPHERE, Camera

_GROUP_OF = {"f": "focal_length", "fx": "focal_length", "fy": "focal_length"} | dict.fromkeys(
    ("cx", "cy"), "principal_point"
)


def free_terms(
    cameras: Sequence[Camera], free: Names | Sequence[Collection[str]], shared_lenses: Sequence[SharedLens]
) -> FreeTerms:
    directions = _free_directions(cameras, free)
    lens, own = np.arange(len(cameras)), np.zeros_like(directions)
    for members, varying in shared_lenses:
        lens[members], own[members] = members[0], _directions(cameras[members[0]].model, frozenset(varying))
    return FreeTerms(directions, lens, own)


def _free_directions(cameras: Sequence[Camera], free: Names | Sequence[Collection[str]]) -> Mask:
    """For each camera, the directions of the lens that it may move in."""
    given = _as_list(free)
    if all(isinstance(each, str) for each in given):
        choices = [frozenset(given)] * len(cameras)
        _check_names(given, {camera.model for camera in cameras})
    elif len(given) == len(cameras):
        choices = [frozenset(_as_list(each)) for each in given]
        for names, camera in zip(choices, cameras, strict=True):
            _check_names(names, {camera.model})
    else:
        raise InputError(f"free_intrinsics has {len(given)} entries, but there are {len(cameras)} cameras.")
    rows = [_directions(camera.model, names) for camera, names in zip(cameras, choices, strict=True)]
    return np.array(rows, bool).reshape(len(cameras), len(TERMS_OF_DIRECTION))


def _as_list(free: Any) -> list[Any]:
    if not isinstance(free, Iterable):
        raise InputError(f'free_intrinsics takes names such as "focal_length" or "all", or () for none, not {free!r}.')
    return [free] if isinstance(free, str) else list(free)


def _check_names(names: Collection[str], models: set[str]) -> None:
    known = ["all", "focal_length", "principal_point", "distortion"]
    known += dict.fromkeys(name for model in sorted(models) for name in PARAM_NAMES[model])
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is no intrinsic {unknown[0]!r} to free. Use any of {', '.join(known)}.")


@cache
def _directions(model: str, names: frozenset[str]) -> Mask:
    free = np.zeros(len(TERMS_OF_DIRECTION), bool)
    if model == SPHERE:  # its parameters are the photo's size
        return free
    free[directions_of(model)] = [
        bool({name, _GROUP_OF.get(name, "distortion"), "all"} & names) for name in PARAM_NAMES[model]
    ]
    return free
