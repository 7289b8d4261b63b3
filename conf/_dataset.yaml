# The settings that the datasets share. docs/datasets.md and docs/own-data.md describe them.
path: null  # Your own copy, in any supported format.
modalities: null  # Such as [audio,video]; null is all.
mirror: null  # A URL or folder that stands in for the download address.
root: data  # Where downloads and prepared data go.
label_key: null  # The array of labels, if it has an unusual name.

split_seed: 0  # For the splits that the data lacks, and for folds.
fold: null  # From 0 to folds - 1, to cross-validate.
folds: 5

# For .csd files and mmdataset objects only.
align: true  # A step per word; false keeps each modality's own rows.
max_steps: auto  # The last 20 if aligned, else all. Or a number, or null for all.
sequences:  # Part of a sequence's name, where the automatic choice is not yours.
  labels: null
  words: null
  text: null
  audio: null
  video: null
