"""Generated streams whose truth is known."""

from chronolens.data.generated.hawkes import Hawkes
from chronolens.data.generated.noise import Noise
from chronolens.data.generated.shortcut import VaryingShortcut
from chronolens.data.generated.stories import Planted, Shortcut

__all__ = ["Hawkes", "Noise", "Planted", "Shortcut", "VaryingShortcut"]
