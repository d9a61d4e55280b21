"""The stage that binds photos, posed one by one, into a rig's frames."""

import logging
from dataclasses import replace

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.geometry.graphs import heaviest_forest
from tiepoint.geometry.pose import composed, inverted
from tiepoint.geometry.rotation import nearest_rotation
from tiepoint.mapping.calibration.alternatives import Device, as_one_camera
from tiepoint.mapping.calibration.record import Intrinsics
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.refinement import photo_costs
from tiepoint.mapping.rigs.joining import joined
from tiepoint.mapping.rigs.plan import NO_SENSOR, RigPlan
from tiepoint.mapping.stages import calibrate, settle
from tiepoint.mapping.state import MappingState
from tiepoint.scene.rigs import first_in_frame, rig_of_cameras

log = logging.getLogger(__name__)

MAX_COST_RATIO = 1.5  # of rigid frames against free photos; with more, the cameras do not move or fire together
MIN_KEPT_SHARE = 0.9  # of the matches

LOOSE = "The photos do not move as a rig does, so each was posed by itself. Check that like names were taken together."
UNUSED = "The rig was not used: no model has two of its cameras, and their motion does not show how to join them."


def mount_rigs(states: list[MappingState], plan: RigPlan) -> tuple[list[MappingState], list[str]]:
    """The states with their scenes in rigid frames, joined where frames allow; and warnings."""
    mounted, warnings, waiting = [], [], list(states)
    while waiting:
        state = waiting.pop(0)
        has_frames = len(np.unique(plan.frame_of_photo[state.scene.photo_ids])) < state.scene.photo_count
        rigid = _mounted(state, state.scene, [state.scene], plan) if has_frames else state
        if rigid is None:
            warnings.append(LOOSE)
        for other in list(waiting) if rigid else ():
            assert rigid
            poses = joined(rigid.scene, other.scene, plan)
            if poses and (larger := _mounted(state, poses, [rigid.scene, other.scene], plan)):
                log.info("A model of %d photos is joined by the motion of its rig.", other.scene.photo_count)
                rigid, waiting = larger, [each for each in waiting if each is not other]
        mounted.append(rigid or state)
    if not warnings and all(each.scene.frame_of_photo is None for each in mounted):
        warnings.append(UNUSED)
    return mounted, warnings


def _mounted(state: MappingState, poses: Draft, parts: list[Draft], plan: RigPlan) -> MappingState | None:
    """None if rigid frames fit the matches much worse than the parts that the poses come from."""
    confirmed = [state.graph.confirmed_by(part, 1.0) for part in parts]
    trusted = state.graph.select(state.graph.holds(np.vstack([each.edges for each in confirmed])))
    rigid = _in_frames(_with_a_camera_for_each_sensor(poses, state, plan), plan)
    if not (found := calibrate(settle(state.with_scene(rigid), trusted, state.options.merged_roughness))).has_scene:
        return None
    kept = trusted.confirmed_by(found.scene, 1.0).match_counts.sum() / sum(
        each.match_counts.sum() for each in confirmed
    )
    ratio = photo_costs(found.scene).mean() / np.concatenate(list(map(photo_costs, parts))).mean()
    log.info("Rigid frames keep %.0f%% of the matches, at %.2f times the cost of free photos.", 100 * kept, ratio)
    return found if kept > MIN_KEPT_SHARE and ratio < MAX_COST_RATIO else None


def _with_a_camera_for_each_sensor(scene: Draft, state: MappingState, plan: RigPlan) -> Draft:
    intrinsics, sensors = scene.intrinsics, plan.sensor_of_photo[scene.photo_ids]
    for sensor in set(sensors.tolist()) - {NO_SENSOR}:
        rows = np.flatnonzero(sensors == sensor)
        device = Device(rows, [state.photos[each] for each in scene.photo_ids[rows]], [intrinsics[row] for row in rows])
        camera, calibration = (as_one_camera(device) or [device.typical()])[0]
        shared = Intrinsics(camera, replace(calibration, varying=frozenset()))
        for row in rows:
            intrinsics[row] = shared
    return scene.with_intrinsics(intrinsics)


def _in_frames(scene: Draft, plan: RigPlan) -> Draft:
    """With typical mountings, and each frame where its best-placed photo puts it."""
    frames, cameras = plan.frame_of_photo[scene.photo_ids], scene.camera_of_photo
    leaders = first_in_frame(frames, -scene.observations_per_photo)
    mountings = _typical_mountings(scene, frames)
    steps = composed(mountings[cameras], inverted(mountings[cameras[leaders]]))
    return replace(scene, frame_of_photo=frames, cam_from_world=composed(steps, scene.cam_from_world[leaders]))


def _typical_mountings(scene: Draft, frames: Integers) -> Floats:
    """Along a tree of the pairs of cameras that share most frames."""
    count, frame_rows = len(scene.cameras), np.unique(frames, return_inverse=True)[1]
    rigs = rig_of_cameras(frames, scene.camera_of_photo, count)
    members = np.flatnonzero(np.bincount(rigs)[rigs] > 1)
    photo_at = np.full((len(members), frame_rows.max() + 1), -1)
    for row, camera in enumerate(members):
        photo_at[row, frame_rows[scene.camera_of_photo == camera]] = np.flatnonzero(scene.camera_of_photo == camera)
    shared = (photo_at >= 0).astype(int) @ (photo_at >= 0).T
    edges = np.argwhere(np.triu(shared, 1))
    tree = edges[heaviest_forest(edges, shared[*edges.T], len(members))]
    mountings, is_known = np.tile(np.eye(3, 4), (count, 1, 1)), (rigs == np.arange(count))[members]
    for _ in tree:
        known, new = next((a, b) if is_known[a] else (b, a) for a, b in tree if is_known[a] != is_known[b])
        own, other = photo_at[[new, known]][:, (photo_at[[new, known]] >= 0).all(axis=0)]
        steps = composed(scene.cam_from_world[own], inverted(scene.cam_from_world[other]))
        typical = np.median(steps, axis=0)
        typical[:, :3] = nearest_rotation(typical[:, :3])
        mountings[members[new]], is_known[new] = composed(typical, mountings[members[known]]), True
    return mountings


def with_whole_frames(scene: Draft, plan: RigPlan, states: list[MappingState]) -> Draft:
    """Also the photos that their own matches could not place, posed by the rest of their frames."""
    if scene.frame_of_photo is None:
        return scene
    camera_of_sensor = dict(zip(plan.sensor_of_photo[scene.photo_ids].tolist(), scene.camera_of_photo, strict=True))
    row_of_frame = {frame: row for row, frame in enumerate(scene.frame_of_photo.tolist())}
    rigs = rig_of_cameras(scene.frame_of_photo, scene.camera_of_photo, len(scene.cameras))
    added = [
        (photo, camera, row)
        for photo in np.setdiff1d(
            range(len(plan.frame_of_photo)), np.concatenate([each.scene.photo_ids for each in states])
        )
        if (camera := camera_of_sensor.get(plan.sensor_of_photo[photo])) is not None
        and (row := row_of_frame.get(plan.frame_of_photo[photo])) is not None
        and rigs[camera] == rigs[scene.camera_of_photo[row]]
    ]
    photos, cameras, rows = np.array(added, int).reshape(-1, 3).T
    return replace(
        scene,
        photo_ids=np.r_[scene.photo_ids, photos],
        camera_of_photo=np.r_[scene.camera_of_photo, cameras],
        frame_of_photo=np.r_[scene.frame_of_photo, scene.frame_of_photo[rows]],
        readout_motions=None
        if scene.readout_motions is None
        else np.pad(scene.readout_motions, [(0, len(rows)), (0, 0)]),
        cam_from_world=np.r_[scene.cam_from_world, composed(scene.mountings[cameras], scene.rig_from_world[rows])],
    )
