"""The values in a photo's EXIF (CIPA DC-008) and XMP, any of which may be missing or malformed."""

import math
import re
from collections.abc import Mapping
from typing import Any

# EXIF's tags go by their numbers, and XMP's by their prefixed names.
Tags = Mapping[Any, Any]

_XMP_PROPERTY = re.compile(r"""[\s<]((?:drone-dji|exif|GPano):\w+)(?:\s*=\s*["']|>)([^"'<]*)""")


def xmp_tags(packet: bytes | str) -> Tags:
    """Simple properties, written as attributes or as elements."""
    return dict(_XMP_PROPERTY.findall(packet if isinstance(packet, str) else packet.decode(errors="replace")))


def number(value: Any) -> float:
    """NaN for a tag that is missing, is not a finite number or has a zero denominator."""
    try:
        return result if math.isfinite(result := float(value)) else math.nan
    except (TypeError, ValueError, ZeroDivisionError):
        return math.nan


def text(value: Any) -> str:
    return (value.decode("latin-1") if isinstance(value, bytes) else str(value or "")).split("\0")[0].strip()
