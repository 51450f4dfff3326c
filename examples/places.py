"""Map points to places, with every distance in meters.

    python examples/places.py [FILE.csv]

The file needs columns named latitude and longitude, in degrees. Without one, this generates
taxi pick-ups on an island that lies across the date line.
"""

import sys

import numpy as np

import rhdb

if len(sys.argv) > 1:
    table = np.genfromtxt(sys.argv[1], delimiter=",", names=True, usecols=["latitude", "longitude"])
    points = np.column_stack([table["latitude"], table["longitude"]])
else:
    rng = np.random.default_rng(0)
    centers = np.repeat([[-16.80, 180.0], [-16.77, -179.97], [-16.83, 179.96]], [3000, 1500, 500], axis=0)
    points = np.vstack([rng.normal(centers, 0.001), rng.uniform([-16.9, 179.9], [-16.7, 180.1], (400, 2))])
    points[:, 1] = (points[:, 1] + 180) % 360 - 180

# Clusters that are less than 150 m apart count as one place.
result = rhdb.hdbscan(points, 100, 15, metric="geographic", cluster_selection_epsilon=150)
print(result)
for label, (latitude, longitude) in enumerate(result.centroids[:10]):
    core_distance = np.median(result.core_distances[result.labels == label])
    print(
        f"{latitude:9.4f} {longitude:9.4f}: {result.sizes[label]} points, "
        f"typically 15 within {core_distance:.0f} m"
    )
