"""Frames made of whole numbers, so that they are the same everywhere."""

import numpy as np

EXPECTED_FRAMES = 10
SAMPLE_STEP = 17  # Pixels. It shares no factor with a side, so samples fall all over.


def frames(count, width=70, height=42):
    """A camera that pans over coloured blocks and fine grain."""
    y, x, colour = np.mgrid[:height, :width, :3]
    for number in range(count):
        across, down = x + 5 * number, y + number % 3
        blocks = (
            (across // 11) ** 2 * 37 + down // 9 * 91 + colour * (across // 11 + 2) * 53
        ) % 200
        grain = (across**2 * 7 + down**2 * 13 + across * down + colour * 17) % 56
        yield (blocks + grain).astype(np.uint8)


def sampled(maps):
    """Some pixels of each frame's map."""
    count, height, width = maps.shape[:3]
    return maps.reshape(count, height * width, -1)[:, ::SAMPLE_STEP]
