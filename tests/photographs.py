"""Photos, EXIF, videos and surveys with known truth, as cameras and surveyors would write them."""

import re

import cv2
import numpy as np
import pyproj
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

import tiepoint as tp
from tiepoint.demo.captures import orbit
from tiepoint.demo.renderer import World
from tiepoint.geometry.pose import centres_of

VILLAGE = World(town_radius_m=14)
CAMERA = tp.Camera("SIMPLE_RADIAL", 480, 360, [420, 240, 180, -0.05])
POSES = orbit(8, arc_deg=100)
# The rendered world's place on the Earth, by PROJ alone. It lies below sea level, south and west.
GEODETIC_FROM_WORLD = pyproj.Transformer.from_pipeline(
    "+proj=pipeline +step +inv +proj=topocentric +ellps=WGS84 +lat_0=-49.5 +lon_0=-68.3 +h_0=-90 "
    "+step +inv +proj=cart +ellps=WGS84 +step +proj=unitconvert +xy_in=rad +xy_out=deg"
)
SITE_CRS = "EPSG:32719"


def in_crs(points, crs=SITE_CRS):
    longitude, latitude, height = GEODETIC_FROM_WORLD.transform(*np.transpose(points))
    to_crs = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True)
    return np.column_stack([*to_crs.transform(longitude, latitude), height])


def sexagesimal(degrees):
    minutes, seconds = divmod(3600 * abs(degrees), 60)
    return (*divmod(minutes, 60), seconds)


def make_exif(*, orientation=1, gps=None, without=(), **tags):
    """`gps` is longitude, latitude and height, `without` some of its tags; the other tags go by their names."""
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    for name, value in tags.items():
        (exif if name in ("Make", "Model") else exif.get_ifd(IFD.Exif))[Base[name]] = value
    if gps is not None:
        longitude, latitude, height = map(float, gps)
        exif.get_ifd(IFD.GPSInfo).update(
            {
                GPS.GPSLatitudeRef: "NS"[latitude < 0],
                GPS.GPSLatitude: sexagesimal(latitude),
                GPS.GPSLongitudeRef: "EW"[longitude < 0],
                GPS.GPSLongitude: sexagesimal(longitude),
                GPS.GPSAltitudeRef: bytes([height < 0]),
                GPS.GPSAltitude: abs(height),
            }
        )
    for tag in without:
        del exif.get_ifd(IFD.GPSInfo)[tag]
    return exif


def add_exif(path, **tags):
    """Put EXIF into a JPEG without touching its pixels."""
    _add_segment(path, make_exif(**tags).tobytes())


def add_xmp(path, prefix="drone-dji", **properties):
    """As DJI's drones write it."""
    attributes = " ".join(f'{prefix}:{name}="{value}"' for name, value in properties.items())
    packet = f"<x:xmpmeta><rdf:RDF><rdf:Description {attributes}/></rdf:RDF></x:xmpmeta>"
    _add_segment(path, b"http://ns.adobe.com/xap/1.0/\0" + packet.encode())


def _add_segment(path, segment):
    content = path.read_bytes()
    path.write_bytes(content[:2] + b"\xff\xe1" + (len(segment) + 2).to_bytes(2) + segment + content[2:])


def write_video(path, frames):
    height, width, _ = frames[0].shape
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, (width, height))
    for frame in frames:
        writer.write(frame[..., ::-1])
    writer.release()


def marks_of(point, camera, poses):
    """The photos that see a point well inside their frame, with its pixel in each."""
    pixels = camera.project(poses[:, :, :3] @ point + poses[:, :, 3])
    inside = (np.abs(pixels / (camera.width, camera.height) - 0.5) < 0.45).all(axis=1)
    return [(photo, pixels[photo]) for photo in np.flatnonzero(inside)]


def similarity_onto(source, target):
    """Least squares by scipy, as a function of points."""
    from scipy.spatial.transform import Rotation

    a, b = source - source.mean(axis=0), target - target.mean(axis=0)
    rotation = Rotation.align_vectors(b, a)[0]
    scale = (rotation.apply(a) * b).sum() / (a * a).sum()
    return lambda points: scale * rotation.apply(points - source.mean(axis=0)) + target.mean(axis=0)


def distances_after_similarity(centres, truth):
    return np.linalg.norm(similarity_onto(centres, truth)(centres) - truth, axis=1)


def position_errors(scene, poses=POSES):
    """In metres, for photos whose file names begin with their number."""
    truth = centres_of(poses)[[int(re.match(r"\d+", name.rpartition("/")[2])[0]) for name in scene.names]]
    return distances_after_similarity(scene.centres, truth)
