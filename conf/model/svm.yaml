# A support-vector machine with a Gaussian kernel, on the modalities' means over time.
name: svm
_target_: dlmf.models.baselines.SVM
cost: 1.0  # C
epsilon: 0.1
relative_gamma: 1.0  # A multiple of scikit-learn's gamma="scale".

search_space:
  model:
    cost: [0.03, 0.1, 0.3, 1.0, 3.0, 10.0]
    epsilon: [0.01, 0.1, 0.3, 0.5]
    relative_gamma: [0.03, 0.1, 0.3, 1.0, 3.0]
