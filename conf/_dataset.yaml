# The settings that the datasets share. docs/datasets.md and docs/own-data.md describe them.
path: null  # Your own copy, in any supported format.
modalities: null  # Such as [audio,video]; null is all.
mirror: null  # A URL or folder that stands in for the download address.
root: data  # Where downloads and prepared data go.
memory_gb: null  # Larger data is kept under root, and mapped. null is 1, or a third of the free memory if less.
max_steps: auto  # Keep each sample's last steps. auto is 20 for aligned .csd files, else all, as null is.

label_key: null  # The column or array of labels, if it has an unusual name. A list is several targets.
columns:  # The same for other columns. Each takes a name, a list, a pattern such as mfcc_*, or first:last.
  ids: null
  groups: null
  positions: null
  split: null
  transcripts: null
  text: null
  audio: null
  video: null  # Add any other modality as +dataset.columns.NAME=...
time_axis: null  # Of a clip's file, or one per modality. null is the axis whose size differs between clips.
labels_per_step: null  # true makes each step of a dialogue a sample; null leaves it to the data.

split_seed: 0  # For the splits that the data lacks, and for folds.
fold: null  # From 0 to folds - 1, to cross-validate.
folds: 5

# For .csd files and mmdataset objects only.
align: true  # A step per word; false keeps each modality's own rows.
sequences:  # Part of a sequence's name, where the automatic choice is not yours.
  labels: null
  words: null
  text: null
  audio: null
  video: null

# For recordings only: see docs/recordings.md. A model is a Hugging Face name, name@revision, or a folder.
media:
  audio_model: openai/whisper-small  # Whisper, wav2vec 2.0, HuBERT, WavLM, or log_mel.
  audio_layer: 7
  audio_rate: 10  # Steps a second.
  video_model: facebook/dinov2-small
  frame_rate: 3  # Frames a second.
  crop: face  # none takes whole frames.
  text_model: FacebookAI/roberta-base
  text_layer: 8
  text_tokens: 256  # Longer transcripts are cut.
  transcribe: missing  # The clips that have no transcript. Or all, or never.
  transcriber: openai/whisper-small
  language: en  # null detects it in each clip.
  by_word: false  # true gives each modality a step per word.
  aligner: facebook/wav2vec2-base-960h  # Finds when each word is said.
  max_seconds: 300  # Longer clips are refused.
