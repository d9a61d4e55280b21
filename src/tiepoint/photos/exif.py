"""What a photo's header says: its size, and hints from EXIF and XMP, any of which may be missing or wrong."""

from datetime import UTC, datetime
from pathlib import Path

from PIL import Image
from PIL.ExifTags import IFD, Base

from tiepoint.photos.cameras import with_tagged_projection
from tiepoint.photos.focal_hints import focal_hint
from tiepoint.photos.geotags import gimbal_vertical, read_place, rtk_sigmas_m
from tiepoint.photos.photo import Photo
from tiepoint.photos.pixels import opened, orientation_applied
from tiepoint.photos.tags import Tags, number, text, xmp_tags
from tiepoint.process import ignored_warnings


def read_photo(path: Path, name: str) -> Photo:
    """Read a photo's header, and none of its pixels."""
    with ignored_warnings(module="PIL"), opened(path) as image:  # Pillow warns of each malformed tag
        exif = Image.Image.getexif(image)  # the PNG plugin's own method decodes every pixel first
        tags = {**exif, **exif.get_ifd(IFD.Exif), **xmp_tags(image.info.get("xmp") or "")}
        applied = orientation_applied(image)
        orientation = applied if applied > 1 else number(tags.get(Base.Orientation))
        width, height = image.size[::-1] if applied > 4 else image.size
        focal_length, focal_sigma = focal_hint(tags, width, height)
        place, flaw = read_place(exif.get_ifd(IFD.GPSInfo), tags)
        photo = Photo(
            name,
            path,
            width,
            height,
            focal_length=focal_length,
            focal_sigma=focal_sigma,
            device=_device(tags),
            serial=text(tags.get(Base.BodySerialNumber)),
            orientation=int(orientation) if orientation in range(1, 9) else 1,
            gps=place,
            gps_flaw=flaw,
            gps_sigmas_m=rtk_sigmas_m(tags),
            vertical=gimbal_vertical(tags),
            taken_at_s=_seconds(tags),
            has_alpha=image.has_transparency_data,
        )
    return with_tagged_projection(photo, tags)


def _device(tags: Tags) -> str:
    words = [text(tags.get(tag)) for tag in (Base.Make, Base.Model, Base.LensModel)]
    if words[1].startswith(words[0]):  # many models repeat their make
        del words[0]
    if (focal_mm := number(tags.get(Base.FocalLength))) > 0:
        words.append(f"{focal_mm:.3g} mm")
    if (zoom := number(tags.get(Base.DigitalZoomRatio))) > 1.005:
        words.append(f"×{zoom:.3g}")
    return " ".join(filter(None, words))


def _seconds(tags: Tags) -> float | None:
    try:
        stamp = text(tags.get(Base.DateTimeOriginal))
        return datetime.fromisoformat(stamp.replace(":", "-", 2)).replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None
