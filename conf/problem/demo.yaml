# Two simulated fluorescence instruments. They share three compounds, but not their emission grid.
datasets:
  bench:
    file: <generated> # In your own problem: a .npy, .npz, .mat, .h5 or .csv file beside this one.
    key: bench
    rank: 3
    modes:
      - sample
      - {name: emission, start: 260, step: 2}
      - {name: excitation, start: 240, step: 5}
  field:
    file: <generated>
    key: field
    rank: 4
    modes:
      - sample
      - {name: emission, start: 270, step: 5}
      - {name: excitation, start: 240, step: 5}

nonnegative: true
couplings:
  - {modes: {bench: emission, field: emission}, sigma: 1e-3, components: 3}
  - {modes: {bench: excitation, field: excitation}, sigma: 1e-3, components: 3}
