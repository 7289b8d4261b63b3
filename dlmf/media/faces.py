"""Crops frames to the main face, with the Viola-Jones detector that OpenCV's wheel holds."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

# The smallest face that is looked for, as a share of the frame's shorter side.
SMALLEST = 0.1
# The detector's window, in pixels, with a little to spare.
WINDOW = 24
# A face that turns away or is covered is taken to stay where it was for this long.
HOLD_SECONDS = 1.0
# A crop's side over that of the detector's box, which leaves out the chin and the hair.
MARGIN = 1.5
CROP_PIXELS = 256


class Square(NamedTuple):
    x: float
    y: float
    side: float

    def box(self, scale: float) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of the square `scale` times as large about the centre (x, y)."""
        half = self.side * scale / 2
        return round(self.x - half), round(self.y - half), round(self.x + half), round(self.y + half)


@cache
def _detector() -> Any:
    return cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")  # type: ignore[attr-defined]


def _largest_face(image: Image.Image, box: tuple[int, int, int, int], smallest: float) -> Square | None:
    region, shrink = image.crop(box).convert("L"), max(1, smallest / WINDOW)
    small = region.resize((max(1, round(region.width / shrink)), max(1, round(region.height / shrink))))
    found = _detector().detectMultiScale(np.asarray(small), 1.15, 3, minSize=(WINDOW, WINDOW))
    if not len(found):
        return None
    side, left, top = max((int(side), int(left), int(top)) for left, top, side, _ in found)
    return Square(box[0] + (left + side / 2) * shrink, box[1] + (top + side / 2) * shrink, side * shrink)


def face_crops(frames: Iterable[tuple[float, Image.Image]]) -> Iterator[tuple[float, Image.Image]]:
    """The largest face, followed for as long as it shows. Frames without a face are left out."""
    face, seen = None, 0.0
    for time, image in frames:
        # Looking where the face was is quick, and keeps to the same person.
        found = face and _largest_face(image, face.box(2), 0.5 * face.side)
        if not found and (face is None or time - seen > HOLD_SECONDS):
            face, found = None, _largest_face(image, (0, 0, *image.size), SMALLEST * min(image.size))
        if found:
            face, seen = found, time
        if face:
            yield time, image.crop(face.box(MARGIN)).resize((CROP_PIXELS, CROP_PIXELS))
