"""`Localizer`: where new photos were taken in a finished model."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import EstimationError, InputError
from tiepoint.features.extraction import extract_features
from tiepoint.features.matching import most_salient
from tiepoint.features.spheres import closes_at_seam, may_be_sphere
from tiepoint.features.verification import count_agreeing_matches
from tiepoint.formats.sqlite import DamagedDatabase
from tiepoint.formats.store import Store, opened_store
from tiepoint.photos.cameras import as_sphere, first_guess
from tiepoint.photos.exif import read_photo
from tiepoint.photos.folder import from_a_camera
from tiepoint.photos.photo import Photo
from tiepoint.photos.pixels import read_pixels
from tiepoint.pipeline.finished import DATABASE_FILE, REPAIR, read_reconstruction
from tiepoint.placing.localisation import Localization, Neighbour, localize
from tiepoint.scene.matches import Features

log = logging.getLogger(__name__)

NEIGHBOURS = 6  # of the model's photos, the most alike, whose points a new photo is matched to
MAX_LEAST_SHIFT_PX = 2.0
_REMEDY = "Run the same reconstruct again, which makes anew just what is lost."


class Localizer:
    """Reads a folder that `reconstruct` wrote, and changes nothing in it. Threads may share one."""

    def __init__(self, out: str | Path, *, model: int = 0) -> None:
        job = read_reconstruction(out)
        self._scene, self._database = job.model(model), job.folder / DATABASE_FILE
        if not (job.report["has_database"] and self._database.exists()):
            raise InputError(f"{out} lacks the {DATABASE_FILE} of its photos' features. Reconstruct from the photos.")
        facts = job.report["models"][model]
        self.is_metric = facts["frame"]["unit"] == "m"
        self._devices = [camera["device"] for camera in facts["cameras"]]
        if len(self._devices) != len(self._scene.cameras):
            raise InputError(f"The report in {out} does not describe the model beside it. {REPAIR}")
        sigmas = {
            each["name"]: (each["position_sigma"] or 0, each["rotation_sigma_deg"] or 0)
            for each in job.report["photos"]
        }
        self._names, self._keypoints = self._scene.photo_names(), self._scene.keypoints or []
        self._sigmas = [sigmas.get(name, (0, 0)) for name in self._names]
        with self._opened() as store:
            id_of = store.image_ids()
            self._image_ids = {row: id_of[name] for row, name in enumerate(self._names) if name in id_of}
            stored = ((row, self._features(store, row)) for row in range(self._scene.photo_count))
            self._salient = {row: most_salient(features) for row, features in stored if features}
        if not self._salient:
            raise InputError(f"{self._database} no longer holds the model's photos. {_REMEDY}")
        if lost := self._scene.photo_count - len(self._salient):
            log.warning("%s has lost the features of %d of the model's photos. %s", self._database, lost, _REMEDY)

    def locate(self, path: str | Path) -> Localization:
        """Raises EstimationError for a photo that is not in this scene."""
        photo = from_a_camera(read_photo(Path(path), str(path)))
        if not (may_be_sphere(photo) and closes_at_seam(read_pixels(photo))):
            return self._locate(photo)
        found = []
        for each in as_sphere(photo), photo:  # without tags, it is whichever fits more of the model's points
            try:
                found.append(self._locate(each))
            except EstimationError:
                if each is photo and not found:
                    raise
        return max(found, key=lambda location: location.inliers)

    def _locate(self, photo: Photo) -> Localization:
        features = extract_features(photo)
        salient = most_salient(features)
        votes = {row: count_agreeing_matches(salient, each) for row, each in self._salient.items()}
        ranking = sorted(votes, key=lambda row: -votes[row])
        neighbours = self._neighbours(ranking)
        for row in self._scene.camera_of_photo[ranking]:
            camera = self._scene.cameras[row]
            is_alike = (camera.width, camera.height, camera.is_spherical) == (
                photo.width,
                photo.height,
                photo.is_spherical,
            )
            if is_alike and self._devices[row] in (photo.device, "video"):
                photo = replace(photo, camera=camera)
                break
        try:
            return localize(self._scene, neighbours, features, first_guess(photo), is_known=photo.camera is not None)
        except EstimationError as error:
            raise EstimationError(f"{photo.name} is not in this scene: {error}.") from error

    def _neighbours(self, ranking: list[int]) -> dict[int, Neighbour]:
        """Checksums are tested only here, as damage to any other photo can do no more than change its rank."""
        neighbours: dict[int, Neighbour] = {}
        with self._opened() as store:
            for row in takewhile(lambda _: len(neighbours) < NEIGHBOURS, ranking):
                if (features := self._features(store, row)) and not store.fails_checksum(self._image_ids[row]):
                    neighbours[row] = Neighbour(features, *self._sigmas[row])
                else:
                    log.warning("%s has lost the features of %s. %s", self._database, self._names[row], _REMEDY)
        if not neighbours:
            raise InputError(f"{self._database} no longer holds the model's photos. {_REMEDY}")
        return neighbours

    def _features(self, store: Store, row: int) -> Features | None:
        """None unless they are the ones that the model was made from. A rebuilt database may have other IDs."""
        features = store.read_features(self._image_ids[row]) if row in self._image_ids else None
        return features if features and _are_same(features.keypoints[:, :2], self._keypoints[row]) else None

    @contextmanager
    def _opened(self) -> Iterator[Store]:
        try:
            with opened_store(self._database, read_only=True) as store:
                yield store
        except DamagedDatabase as error:
            raise InputError(f"{self._database} is damaged. {_REMEDY}") from error


def _are_same(stored: Floats, in_model: Floats) -> bool:
    """The mapper moves observed keypoints a little, and for a rolling shutter more, except near the middle line."""
    return len(stored) == len(in_model) > 0 and np.quantile(np.abs(stored - in_model)[::16], 0.1) < MAX_LEAST_SHIFT_PX
