# Two public datasets that share tryptophan and phenylalanine. Give their folder as folder=DIR.
# amino.mat is by Rasmus Bro and Claus Andersson, and dorrit.mat by Dorrit Baunsgaard and Rasmus Bro.
datasets:
  amino:
    file: amino.mat
    key: X
    rank: 3
    modes:
      - sample
      - {name: emission, start: 250, step: 1}
      - {name: excitation, start: 240, step: 1}
  dorrit:
    file: dorrit.mat
    key: EEM.data
    rank: 4
    modes: # The subset that the file's authors mark as included.
      - {name: sample, drop: [1, 2, 4, 9]}
      - {name: emission, start: 241, step: 2, range: [251, 481]}
      - {name: excitation, start: 200, step: 5, range: [230, 315]}
    missing_where: {mode: emission, at_most: excitation, plus: 10} # Rayleigh scatter.

couplings: # The grids differ, so the spectra are compared where they overlap.
  - {modes: {amino: emission, dorrit: emission}, sigma: 1e-3, components: 2}
  - {modes: {amino: excitation, dorrit: excitation}, sigma: 1e-3, components: 2}
