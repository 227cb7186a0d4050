"""Draws masks as a one-bit PNG, which is a tenth the size of the same squares in SVG."""

import base64
import struct
import zlib
from dataclasses import dataclass
from typing import ClassVar

from dropcheck_reports.evidence import MaskPicture
from dropcheck_reports.html.charts import LEFT, RIGHT

_LARGEST_SQUARE, _TALLEST = 12, 200
# Dropped is clear, and kept is a slate that reads on both themes.
_PALETTE, _OPACITY = bytes([0, 0, 0, 0x74, 0x86, 0x9C]), bytes([0, 255])


@dataclass(frozen=True)
class Masks:
    kind: ClassVar[str] = "masks"
    left: ClassVar[int] = LEFT
    picture: MaskPicture
    png: str
    """In base64."""
    square_width: float
    height: int
    marked: int | None

    @property
    def width(self) -> int:
        return round(self.square_width * self.picture.columns)

    @property
    def marked_x(self) -> int:
        return round(LEFT + self.square_width * (self.marked or 0))


def mask_drawing(picture: MaskPicture) -> Masks:
    bits = base64.b64decode(picture.bits, validate=True)
    stride = (picture.columns + 7) // 8
    if min(picture.rows, picture.columns) < 1 or len(bits) != picture.rows * stride:
        raise ValueError("The bits do not fill the stated rows and columns.")
    # A PNG's scanlines are packed as these rows are, each after a filter byte.
    scanlines = b"".join(b"\0" + bits[i : i + stride] for i in range(0, len(bits), stride))
    png = b"\x89PNG\r\n\x1a\n" + b"".join(
        _chunk(kind, data)
        for kind, data in (
            (b"IHDR", struct.pack(">IIBBBBB", picture.columns, picture.rows, 1, 3, 0, 0, 0)),
            (b"PLTE", _PALETTE),
            (b"tRNS", _OPACITY),
            (b"IDAT", zlib.compress(scanlines)),
            (b"IEND", b""),
        )
    )
    square = min((RIGHT - LEFT) / picture.columns, _LARGEST_SQUARE)
    return Masks(
        picture=picture,
        png=base64.b64encode(png).decode(),
        square_width=square,
        height=max(round(min(square * picture.rows, _TALLEST)), _LARGEST_SQUARE),
        marked=picture.marked if picture.marked in range(picture.columns) else None,
    )


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
