"""report.html: one file that holds the facts, the clouds and plotly.js, and draws itself in the browser."""

import base64
import json
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.scene.scene import Scene

MAX_SHOWN_POINTS = 100_000
FRUSTUM_SHARE = 0.06  # its depth, as a share of the usual distance from a camera to what it sees
_HERE = Path(__file__).parent


def write_page(report_json: str, scenes: Sequence[Scene], path: Path) -> None:
    """plotly.js is read from its package's folder: importing the package would take longer than all else here."""
    plotly = find_spec("plotly")
    assert plotly and plotly.origin
    data = f"const report = {report_json}, clouds = {json.dumps([_cloud(scene) for scene in scenes])};"
    scripts = (
        (Path(plotly.origin).parent / "package_data" / "plotly.min.js").read_bytes(),
        data.replace("<", "\\u003c").encode(),  # so that no name can close the script
        (_HERE / "page.js").read_bytes(),
    )
    with path.open("wb") as file:
        file.write((_HERE / "page.html").read_bytes())
        for script in scripts:
            file.writelines([b"<script>", script, b"</script>\n"])


def _cloud(scene: Scene) -> dict[str, str]:
    """Arrays in base 64, which are a quarter of the size of JSON numbers and far quicker to write and read."""
    shown = np.argsort(-scene.track_lengths, kind="stable")[:MAX_SHOWN_POINTS]
    arrays = {
        "points": scene.points[shown].T.astype("<f4"),
        "colours": scene.point_colours()[shown],
        "frusta": _frusta(scene).T.astype("<f4"),
    }
    return {name: base64.b64encode(array.tobytes()).decode() for name, array in arrays.items()}


def _frusta(scene: Scene) -> Floats:
    """One line through every camera's pyramid, with NaN where the pen is lifted."""
    path = np.array([[0, 0, 0], [-1, -1, 1], [1, -1, 1], [0, 0, 0], [1, 1, 1], [-1, 1, 1], [0, 0, 0], [np.nan] * 3])
    path = path[[0, 1, 2, 3, 4, 5, 6, 7, 1, 5, 7, 2, 4, 7]]
    half_views = np.array([(each.width / 2, each.height / 2, each.focal_length) for each in scene.cameras])
    corners = (half_views / np.linalg.norm(half_views, axis=1, keepdims=True))[scene.camera_of_photo]
    spacing = np.median(np.linalg.norm(np.diff(scene.centres, axis=0), axis=1))
    depth = min(FRUSTUM_SHARE * scene.viewing_distance, 2 * spacing)
    in_world = depth * (path * corners[:, None]) @ scene.cam_from_world[:, :, :3] + scene.centres[:, None]
    return in_world.reshape(-1, 3)
