"""Labeled sets for evaluating selections: scikit-learn's own, seeded ones, and ARFF files."""

import re
from pathlib import Path

import numpy as np
from scipy.io import arff
from sklearn import datasets
from sklearn.preprocessing import scale

#: The sets of github.com/deric/clustering-benchmark that also occur in the development data of the formulas.
DEVELOPMENT_NAMES = re.compile(
    "3-spiral|D31|R15|aggregation|atom|birch.*|chainlink|cluto.*|compound|diamond9|engytime|flame|hepta|"
    "jain|lsun|pathbased|s-set.|target|tetra|twodiamonds|wingnut|"
    "ecoli|glass|iono|iris|letter|segment|sonar|wdbc|wine|yeast"
)


def add_uniform_noise(X, labels, noise_fraction, rng):
    noise = rng.uniform(X.min(axis=0), X.max(axis=0), (int(noise_fraction * len(X)), X.shape[1]))
    return np.vstack([X, noise]), np.r_[labels, np.full(len(noise), -1)]


def make_mixture(sizes, column_count, side, rng):
    """Stretched Gaussians of unequal spread, in a box."""
    clusters = [
        rng.standard_normal((size, column_count))
        @ (np.eye(column_count) + 0.3 * rng.standard_normal((column_count, column_count)))
        * rng.uniform(0.5, 1.5)
        + rng.uniform(0, side, column_count)
        for size in sizes
    ]
    return np.vstack(clusters), np.repeat(np.arange(len(sizes)), sizes)


def make_spirals(arm_count, row_count, rng):
    labels, turns = rng.integers(arm_count, size=row_count), rng.uniform(0.2, 1, row_count) ** 0.5 * 7
    points = turns * np.exp(1j * (turns + 2 * np.pi * labels / arm_count))
    return np.c_[points.real, points.imag] + 0.15 * rng.standard_normal((row_count, 2)), labels


def make_development_sets():
    """The formulas were chosen on these, and on the labeled public sets."""
    rng = np.random.default_rng(0)
    wine, cancer = datasets.load_wine(), datasets.load_breast_cancer()
    sets = {
        "iris": datasets.load_iris(return_X_y=True),
        "wine": (scale(wine.data), wine.target),
        "breast-cancer": (scale(cancer.data), cancer.target),
        "digits": datasets.load_digits(return_X_y=True),
        "moons": datasets.make_moons(2000, noise=0.09, random_state=0),
        "moons-noise": add_uniform_noise(*datasets.make_moons(2000, noise=0.06, random_state=1), 0.15, rng),
        "circles": datasets.make_circles(2000, noise=0.06, factor=0.5, random_state=0),
        "spirals": make_spirals(3, 3000, rng),
        "even-5x2": make_mixture([400] * 5, 2, 25, rng),
        "even-40x2-noise": add_uniform_noise(*make_mixture([150] * 40, 2, 100, rng), 0.1, rng),
        "even-100x5": make_mixture([60] * 100, 5, 30, rng),
        "zipf-30x3-noise": add_uniform_noise(*make_mixture(2000 // np.arange(1, 31), 3, 50, rng), 0.1, rng),
        "zipf-12x10": make_mixture(1500 // np.arange(1, 13), 10, 12, rng),
        "dominant-and-3x2": make_mixture([4000, 150, 100, 60], 2, 40, rng),
        "two-x20": make_mixture([1500, 1000], 20, 6, rng),
    }
    rng = np.random.default_rng(5)
    for index, (column_count, side) in enumerate(2 * [(2, 30), (2, 30), (3, 20), (5, 14), (8, 10)]):
        sizes = [3000, *rng.integers(40, 400, rng.integers(1, 5))]
        sets[f"dominant-{index}"] = add_uniform_noise(
            *make_mixture(sizes, column_count, side, rng), 0.05 * (index // 5), rng
        )
    return sets


def make_held_out_sets():
    """Shapes, counts, sizes, dimensions and noise are random. The formulas were tuned on other seeds."""
    rng, sets = np.random.default_rng(2025), {}
    shapes = {
        "gauss": lambda size, column_count: rng.standard_normal((size, column_count)),
        "heavy": lambda size, column_count: rng.standard_t(4, (size, column_count)),
        "box": lambda size, column_count: rng.uniform(-2, 2, (size, column_count)),
        "arc": lambda size, column_count: (
            4 * np.sin(rng.uniform(0, 3, (size, 1)) + rng.uniform(0, 6, column_count))
            + 0.3 * rng.standard_normal((size, column_count))
        ),
    }
    for index in range(40):
        name, column_count, count = (
            list(shapes)[index % 4],
            rng.choice([2, 2, 3, 5, 10]),
            int(2 * 25 ** rng.random()),
        )
        sizes = (150 * rng.lognormal(0, rng.uniform(0, 1.2), count)).astype(int) + 20
        side = rng.uniform(7, 12) * count ** (1 / column_count)
        clusters = [
            shapes[name](size, column_count) * rng.lognormal(0, 0.3) + rng.uniform(0, side, column_count)
            for size in sizes
        ]
        labeled = np.vstack(clusters), np.repeat(np.arange(count), sizes)
        sets[f"{index}-{name}-{count}x{column_count}"] = add_uniform_noise(
            *labeled, rng.choice([0, 0.05, 0.2]), rng
        )
    return sets


def make_hot_spots():
    """30 hot spots with a sigma of 40 m, 2 km apart, and 25% of uniform background: 60,000 rows."""
    rng, labels = np.random.default_rng(0), np.arange(30).repeat(1500)
    spots = rng.normal(2000.0 * np.array(list(np.ndindex(6, 5)))[labels], 40)
    background = rng.uniform(-1000, (11000, 9000), (15000, 2))
    return np.vstack([spots, background]), np.r_[labels, np.full(15000, -1)]


def read_arff_sets(directory):
    """Reads the numeric columns and the class of each ARFF file that is not development data."""
    sets = {}
    for path in sorted(Path(directory).rglob("*.arff")):
        if DEVELOPMENT_NAMES.fullmatch(path.stem):
            continue
        try:
            table, header = arff.loadarff(path)
        except (ValueError, NotImplementedError, IndexError, arff.ArffError):
            continue
        nominal = [name for name in header if header[name][0] == "nominal"]
        classes = [name for name in nominal if name.lower() == "class"] or nominal[-1:]
        columns = [table[name] for name in header if name not in nominal and np.isfinite(table[name]).all()]
        if classes and columns:
            labels = np.unique(table[classes[0]], return_inverse=True)[1]
            labels[table[classes[0]] == b"noise"] = -1
            if len(set(labels) - {-1}) > 1:
                sets[f"{path.parent.name}/{path.stem}"] = np.column_stack(columns), labels
    return sets
