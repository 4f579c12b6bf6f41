"""SIG, the self-interpretable model for event streams. Equation numbers are the paper's."""

from chronolens.models.sig.model import SIG

__all__ = ["SIG"]
