"""`Localizer`: where new photos were taken in a finished model."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tiepoint.errors import EstimationError, InputError
from tiepoint.features.extraction import extract_features
from tiepoint.features.matching import most_salient
from tiepoint.features.verification import count_agreeing_matches
from tiepoint.formats.store import opened_store
from tiepoint.photos.exif import read_photo
from tiepoint.pipeline.cameras import first_guess
from tiepoint.pipeline.finished import DATABASE_FILE, read_reconstruction
from tiepoint.placing.localisation import Localization, localize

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
        photo = read_photo(Path(path), str(path))
        features = extract_features(photo)
        salient = most_salient(features)
        votes = {row: count_agreeing_matches(salient, each) for row, each in self._salient.items()}
        ranking = sorted(votes, key=lambda row: -votes[row])
        with opened_store(self._database, read_only=True) as store:
            neighbours = {
                row: each for row in ranking[:NEIGHBOURS] if (each := store.read_features(self._photo_ids[row]))
            }
        for row in self._scene.camera_of_photo[ranking]:
            camera = self._scene.cameras[row]
            if (camera.width, camera.height) == (photo.width, photo.height) and self._devices[row] in (
                photo.device,
                "video",
            ):
                photo = replace(photo, camera=camera)
                break
        found = localize(self._scene, neighbours, features, first_guess(photo), is_known=photo.camera is not None)
        if found is None:
            raise EstimationError(f"{path} is not in this scene: too few of its features fit the model's points.")
        return found
