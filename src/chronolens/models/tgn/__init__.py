"""TGN (Rossi et al. 2020, arXiv 2006.10637)."""

from chronolens.models.tgn.model import TGN

__all__ = ["TGN"]
