# Frozen token features of the transcripts, computed once and cached. See docs/text-encoders.md.
defaults:
  - _self_
  - override /trainer@_global_.trainer: frozen_text

name: roberta
model: FacebookAI/roberta-base  # Any Hugging Face name, or a folder.
layer: 8  # The model reads this layer's output; 0 is the embeddings.
max_tokens: 128  # Longer transcripts are cut.
tuned_layers: 0  # Train this many layers, ending with `layer`.
learning_rate: 5.0e-5  # For those layers.
context_before: null  # So many earlier segments of the sample's group are its context.
context_after: null  # And so many later ones.
context_weight: null  # How far the tokens move towards their context. null is 0.3.
