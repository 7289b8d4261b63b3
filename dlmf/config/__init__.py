"""Typed settings, and composing them. Outside cli/, only `composing` knows Hydra."""
