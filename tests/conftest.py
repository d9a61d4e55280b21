import shutil
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def shared_data():
    """Real data sets that lie beside the checkout and may not be redistributed."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def village(tmp_path_factory):
    """A folder of eight rendered photos, to be read and not changed."""
    from photographs import CAMERA, POSES, VILLAGE

    from tiepoint.demo.captures import write_photos

    write_photos(folder := tmp_path_factory.mktemp("village"), VILLAGE, CAMERA, POSES)
    return folder


@pytest.fixture(scope="session")
def village_job(village, tmp_path_factory):
    """Their reconstruction, to be read and not changed."""
    import tiepoint as tp

    return tp.reconstruct(village, tmp_path_factory.mktemp("job"))


@pytest.fixture
def photos(village, tmp_path):
    """A copy of those photos to change."""
    return shutil.copytree(village, tmp_path / "photos")
