"""`Localizer`: where new photos were taken in a finished model."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tiepoint.errors import EstimationError, InputError
from tiepoint.features.extraction import extract_features
from tiepoint.features.matching import most_salient
from tiepoint.features.verification import count_agreeing_matches
from tiepoint.formats.store import opened_store
from tiepoint.mapping.calibration.focal_lengths import first_guess
from tiepoint.photos.exif import read_photo
from tiepoint.photos.folder import unmirrored
from tiepoint.pipeline.finished import DATABASE_FILE, read_reconstruction
from tiepoint.placing.localisation import Localization, Neighbour, localize

NEIGHBOURS = 6  # of the model's photos, the most alike, whose points a new photo is matched to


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
        sigmas = {
            each["name"]: (each["position_sigma"] or 0, each["rotation_sigma_deg"] or 0)
            for each in job.report["photos"]
        }
        self._sigmas = [sigmas.get(name, (0, 0)) for name in self._scene.photo_names()]
        self._photo_ids = np.asarray(self._scene.photo_ids).tolist()
        with opened_store(self._database, read_only=True) as store:
            stored = enumerate(map(store.read_features, self._photo_ids))
            keypoints = self._scene.keypoints or []
            self._salient = {
                row: most_salient(each) for row, each in stored if each and len(each.keypoints) == len(keypoints[row])
            }
        if not self._salient:
            raise InputError(f"{self._database} no longer holds the model's photos. Reconstruct again.")

    def locate(self, path: str | Path) -> Localization:
        """Raises EstimationError for a photo that is not in this scene."""
        photo = unmirrored(read_photo(Path(path), str(path)))
        features = extract_features(photo)
        salient = most_salient(features)
        votes = {row: count_agreeing_matches(salient, each) for row, each in self._salient.items()}
        ranking = sorted(votes, key=lambda row: -votes[row])
        with opened_store(self._database, read_only=True) as store:
            neighbours = {
                row: Neighbour(each, *self._sigmas[row])
                for row in ranking[:NEIGHBOURS]
                if (each := store.read_features(self._photo_ids[row]))
            }
        for row in self._scene.camera_of_photo[ranking]:
            camera = self._scene.cameras[row]
            if (camera.width, camera.height) == (photo.width, photo.height) and self._devices[row] in (
                photo.device,
                "video",
            ):
                photo = replace(photo, camera=camera)
                break
        try:
            return localize(self._scene, neighbours, features, first_guess(photo), is_known=photo.camera is not None)
        except EstimationError as error:
            raise EstimationError(f"{path} is not in this scene: {error}.") from error
