# Generated data. factors.npz is what `dlmf decompose` of release 0.1.0 wrote for this file.
version: 1
datasets:
  cube:
    file: cube.csv
    shape: [8, 4, 3]
    modes: [sample, {name: emission, start: 300, step: 10}, {name: excitation, coordinates: [250, 270, 300]}]
    missing_where: {mode: emission, at_most: excitation}
    nonnegative: [emission]
  assays: {file: assays.csv, modes: [sample, assay], noise: 0.01}
rank: 2
tolerance: 1e-12
couplings:
  - {modes: {cube: sample, assays: sample}, sigma: 0.01}
