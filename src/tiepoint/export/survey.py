"""Cameras and points in a coordinate reference system of the user's choice."""

import csv
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.files import to_json
from tiepoint.formats.scenes import write_scene
from tiepoint.placing.destination import Destination
from tiepoint.scene.scene import Scene


def write_survey(scene: Scene, destination: Destination, folder: Path) -> None:
    """cameras.csv, crs.wkt, and points.ply, or points.csv for degrees, which no cloud viewer can mix with metres."""
    system, place = destination.transformation.system, destination.coordinates_of
    folder.mkdir(exist_ok=True)
    (folder / "crs.wkt").write_text(system.to_wkt(), "utf-8")
    accuracy = {"horizontal_accuracy_m": destination.accuracy_m, "warnings": destination.warnings}
    (folder / "accuracy.json").write_text(to_json(accuracy, indent=2))
    centres, points = place(scene.centres), place(scene.points)
    world_from_cam = scene.cam_from_world[:, :, :3].mT
    if system.is_geographic:
        table, formats = np.column_stack([points, scene.point_colours()]), "%.9f,%.9f,%.4f,%d,%d,%d"
        np.savetxt(folder / "points.csv", table, formats, header="x,y,z,red,green,blue", comments="")
    else:
        write_scene(replace(scene, points=points), folder / "points.ply")
        axes = np.stack([place(scene.centres + step) - centres for step in np.eye(3)], axis=-1)
        world_from_cam = axes / np.linalg.norm(axes, axis=1, keepdims=True) @ world_from_cam
    _write_cameras(scene, centres, world_from_cam, folder)


def write_in_local_grid(scene: Scene, origin: Sequence[float], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    write_scene(replace(scene, points=scene.points + origin), folder / "points.ply")
    _write_cameras(scene, scene.centres + origin, scene.cam_from_world[:, :, :3].mT, folder)


def _write_cameras(scene: Scene, centres: Floats, world_from_cam: Floats, folder: Path) -> None:
    with (folder / "cameras.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["name", "x", "y", "z", "omega_deg", "phi_deg", "kappa_deg"])
        rows = np.column_stack([centres, _omega_phi_kappa_deg(world_from_cam)]).round(9).tolist()
        writer.writerows([_as_text(name), *row] for name, row in zip(scene.photo_names(), rows, strict=True))


def _omega_phi_kappa_deg(world_from_cam: Floats) -> Floats:
    """The angles of Rx(ω) Ry(φ) Rz(κ), which turns a camera with axes right, up and back into the world."""
    r = world_from_cam * (1, -1, -1)
    angles = np.arctan2(-r[:, 1, 2], r[:, 2, 2]), np.arcsin(r[:, 0, 2].clip(-1, 1)), np.arctan2(-r[:, 0, 1], r[:, 0, 0])
    return np.degrees(np.column_stack(angles))


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
