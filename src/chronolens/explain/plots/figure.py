"""A matplotlib figure that needs no pyplot, and the colours that all pictures share."""

from io import BytesIO
from typing import Any

from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure

CHOSEN, UNCHOSEN, INK, MUTED = "#cf2e38", "#c5cad3", "#1c2430", "#667080"
#: Keywords for any text that holds a user's names, which must never be read as TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_TONES = LinearSegmentedColormap.from_list("chosen", ["#f0a39c", CHOSEN])


def tone(strength: float) -> str:
    """The colour of a chosen event: pale for the lowest score (0), and full for the highest (1)."""
    return to_hex(_TONES(float(strength)))


class Picture(Figure):
    """Shows itself in a notebook, which a figure does by itself only once pyplot is in use."""

    def _repr_png_(self) -> bytes:
        png = BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()
