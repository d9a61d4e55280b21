"""Features that stay in the store, with those used last kept in memory."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from tiepoint.errors import InputError
from tiepoint.formats.store import Store
from tiepoint.machine import usable_memory_bytes
from tiepoint.scene.matches import Features

MEMORY_SHARE, MAX_BYTES = 1 / 16, 256 << 20


def budget_bytes() -> int:
    """For features in memory, and again for the data on its way to workers."""
    return min(int(MEMORY_SHARE * usable_memory_bytes()), MAX_BYTES)


def size_of(features: Features) -> int:
    return features.keypoints.nbytes + features.descriptors.nbytes + features.colours.nbytes


class FeatureCache(Sequence[Features]):
    """The features of the photos in `image_ids`. Threads may share it."""

    def __init__(self, store: Store, image_ids: list[int]) -> None:
        self.image_ids, self._store = image_ids, store
        self._recent: OrderedDict[int, Features] = OrderedDict()
        self._spare_bytes, self._lock = budget_bytes(), threading.Lock()

    def __len__(self) -> int:
        return len(self.image_ids)

    def __getitem__(self, index: Any) -> Any:
        image_id = self.image_ids[index]
        features = self._recent.get(image_id) or self._store.read_features(image_id)
        if features is None:
            raise InputError(f"The features of image {image_id} were damaged in the database just now. Run again.")
        self._remember(image_id, features)
        return features

    def add(self, image_id: int, features: Features) -> None:
        self._store.write_features(image_id, features)
        self._remember(image_id, features)

    def _remember(self, image_id: int, features: Features) -> None:
        with self._lock:
            if self._recent.pop(image_id, None) is None:
                self._spare_bytes -= size_of(features)
            self._recent[image_id] = features
            while self._spare_bytes < 0:
                self._spare_bytes += size_of(self._recent.popitem(last=False)[1])
