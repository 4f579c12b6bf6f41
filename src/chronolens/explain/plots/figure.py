"""A matplotlib figure that needs no pyplot, and the colours that all pictures share."""

from io import BytesIO
from typing import Any

from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

CHOSEN, UNCHOSEN, INK, MUTED = "#d4570b", "#c5cad3", "#1c2430", "#667080"
#: Evidence for a link is warm and evidence against it cold. Some explainers do not say which.
FOR, AGAINST, NOTICED = CHOSEN, "#1f6fb5", "#7a4fb0"
SIDE_COLOURS = {"for": FOR, "against": AGAINST, "noticed": NOTICED, "idle": MUTED}
#: Keywords for any text that holds a user's names, which must never be read as TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def share_of_colour(strength: float) -> float:
    """Against the background: pale for the lowest strength (0), and full for the highest (1)."""
    return 0.4 + 0.6 * strength


def tone(strength: float, colour: str = CHOSEN) -> str:
    share = share_of_colour(strength)
    red, green, blue = (1 - share + share * part for part in to_rgb(colour))
    return to_hex((red, green, blue))


class Picture(Figure):
    """Shows itself in a notebook, which a figure does by itself only once pyplot is in use."""

    def _repr_png_(self) -> bytes:
        png = BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()
