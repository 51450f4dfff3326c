"""Finds series of similar molecules by the Tanimoto distance of their fingerprints.

    python examples/fingerprints.py [MOLECULES.smi]

With a file of one SMILES string a line, this computes Morgan fingerprints and needs RDKit. Without one, it
generates fingerprints that share the bits of a few scaffolds.
"""

import sys
from pathlib import Path

import numpy as np

import rhdb

if len(sys.argv) > 1:
    from rdkit.Chem import MolFromSmiles
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    generator = GetMorganGenerator(radius=2, fpSize=2048)
    molecules = filter(None, map(MolFromSmiles, Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()))
    packed = np.array([np.packbits(generator.GetFingerprintAsNumPy(molecule)) for molecule in molecules])
else:
    rng = np.random.default_rng(0)
    scaffolds = rng.random((6, 2048)) < 0.015
    packed = np.packbits(rng.choice(scaffolds, 3000) | (rng.random((3000, 2048)) < 0.005), axis=1)

X = rhdb.PackedBits(packed)
result = rhdb.hdbscan(X, min_cluster_size=15, metric="tanimoto")
print(f"{result.n_clusters} series in {len(X)} molecules")

# Each series is represented by its medoid, and listed with the similarity of that molecule's nearest analog.
neighbors = rhdb.find_neighbors(X, 2, queries=X[result.medoids[:20]], metric="tanimoto")
for size, medoid, distance in zip(result.sizes, result.medoids, neighbors.distances[:, 1], strict=False):
    print(
        f"{size:6} molecules around number {medoid}, whose nearest analog has similarity {1 - distance:.2f}"
    )
