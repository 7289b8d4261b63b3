"""The CMU Multimodal SDK's .csd files, and their alignment."""
