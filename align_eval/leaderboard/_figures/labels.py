"""Writes names beside the points of a panel, where they cover the least."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

_SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1))
_DISTANCES = (6, 15, 26, 40, 60)
"""In points. Beyond the first, a line leads from the point to its name."""


def place_labels(axes: Axes) -> None:
    """Move each of the panel's annotations off the points, the lines and the other names. Lay the figure out first."""
    labels = [text for text in axes.texts if isinstance(text, Annotation)]
    if not labels:
        return
    pixels = axes.figure.dpi / 72
    points = axes.transData.transform([label.xy for label in labels])
    taken = [Bbox([point, point]).padded(4.5 * pixels) for point in points]
    lines = [
        line.get_transform().transform_path(line.get_path())
        for line in axes.lines
        if line.get_linestyle() == "-"
    ]
    neighbours = (np.linalg.norm(points[:, None] - points, axis=2) < 50 * pixels).sum(axis=1)

    def cost(box: Bbox, point: np.ndarray, distance: int) -> float:
        is_inside = axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max)
        crossed = sum(line.intersects_bbox(box, filled=False) for line in lines)
        # A name that touches another point would be read as that point's.
        touched = sum(box.padded(5 * pixels).contains(*other) for other in points if (other != point).any())
        return 100 * (box.count_overlaps(taken) + (not is_inside)) + 12 * crossed + 25 * touched + distance

    for at in np.argsort(-neighbours, kind="stable"):  # Crowded points choose first.
        label, point = labels[at], points[at]
        size = label.get_window_extent().size
        options = []
        for distance, side in itertools.product(_DISTANCES, _SIDES):
            offset = np.array(side) * distance / np.hypot(*side)
            centre = point + offset * pixels + np.array(side) * size / 2
            box = Bbox([centre - size / 2, centre + size / 2])
            options.append((cost(box, point, distance), distance, offset, centre, box))
        _, distance, offset, centre, box = min(options, key=lambda option: option[0])
        label.xyann = tuple((centre - point) / pixels)
        taken.append(box.padded(pixels))
        if distance > _DISTANCES[0]:
            ends = axes.transData.inverted().transform([point, point + offset * pixels])
            (line,) = axes.plot(*ends.T, color=label.get_color(), linewidth=0.5, scalex=False, scaley=False)
            line.set_gid(label.get_gid())
            lines.append(line.get_transform().transform_path(line.get_path()))
