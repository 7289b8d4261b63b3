"""Ready-made tests for a fusion or a model of your own. See docs/extending.md."""

from dlmf.testing.fusions import FusionTests
from dlmf.testing.models import ModelTests

__all__ = ["FusionTests", "ModelTests"]
