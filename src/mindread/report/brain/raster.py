"""A mesh as a picture: which triangle each pixel shows."""

import numpy as np

from mindread.runtime.jit import jit


@jit
def rasterise(points: np.ndarray, faces: np.ndarray, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """From points (vertex, 3) as pixels across, pixels up, and nearness, give for each pixel (height, width) the
    nearest face, or −1, and the weights of its three corners.
    """
    shown, weights = np.full((height, width), -1), np.zeros((height, width, 3))
    nearest = np.full((height, width), -np.inf)
    for face in range(len(faces)):
        a, b, c = points[faces[face, 0]], points[faces[face, 1]], points[faces[face, 2]]
        area = (b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1])
        if area == 0:
            continue
        for y in range(max(int(min(a[1], b[1], c[1])), 0), min(int(max(a[1], b[1], c[1])) + 1, height)):
            for x in range(max(int(min(a[0], b[0], c[0])), 0), min(int(max(a[0], b[0], c[0])) + 1, width)):
                u = ((b[0] - x) * (c[1] - y) - (c[0] - x) * (b[1] - y)) / area
                v = ((c[0] - x) * (a[1] - y) - (a[0] - x) * (c[1] - y)) / area
                w = 1 - u - v
                depth = u * a[2] + v * b[2] + w * c[2]
                if min(u, v, w) >= -1e-9 and depth > nearest[y, x]:
                    nearest[y, x], shown[y, x] = depth, face
                    weights[y, x, 0], weights[y, x, 1], weights[y, x, 2] = u, v, w
    return shown, weights
