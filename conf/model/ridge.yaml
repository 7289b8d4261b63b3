# Kernel ridge on each modality's mean, sd and course over time. See docs/recipes.md.
name: ridge
_target_: dlmf.models.Ridge
penalty: null  # λ; null chooses it by leave-one-out on the training split.
windows: 8  # Means that describe a sequence's course.
centres: 2048  # With more training samples, the fit is Nyström's approximation on this many.

search_space:
  model:
    windows: [1, 2, 4, 8, 16]
