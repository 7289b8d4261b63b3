"""Reruns the experiments of "Dual Low-Rank Multimodal Fusion". `dlmf.report` draws the conclusions."""
