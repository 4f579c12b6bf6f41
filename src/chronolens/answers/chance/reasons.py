"""Why a pair's chance is what it is: the kinds of evidence that raise it most, in words."""

from dataclasses import replace

import pandas as pd
import torch
from torch import Tensor

from chronolens.answers.chance.cutoff import PairCutoff
from chronolens.answers.chance.evidence import NO_EVENT
from chronolens.answers.chance.model import CHUNK, Chances, Hazard
from chronolens.explain.words import evidence
from chronolens.explain.words.evidence import EvidenceFinder, Link
from chronolens.explain.words.teller import Teller, Wording
from chronolens.graph import ANY_TYPE, Links

#: The reasons that can tell each of the chances' kinds of evidence, the best first.
TOLD_AS = {
    "pair": (evidence.SAME_TYPE, evidence.MEETINGS),
    "reverse": (evidence.SAME_TYPE, evidence.MEETINGS),
    "same_type": (evidence.SAME_TYPE,),
    "partners": (evidence.SHARED_PARTNERS, evidence.SIMILAR_DESTINATIONS),
    "taste": (evidence.SIMILAR_DESTINATIONS,),
    "clock": (evidence.TIME_OF_DAY,),
    "source": (evidence.SOURCE_ACTIVITY,),
    "destination": (evidence.DESTINATION_ACTIVITY,),
}
_OF_ONE_END = (evidence.SOURCE_ACTIVITY, evidence.DESTINATION_ACTIVITY)  # these are told last
MAX_REASONS = 3
MIN_EFFECT = 0.1  # on the log of the hazard, for any reason but the first
LOOKBACK = 4  # horizons


def chance_reasons(chances: Chances, links: Links, horizon: float, wording: Wording) -> list[str]:
    """A text for each link. Like its chance, it is the same whichever end was asked about."""
    src, dst = links.src, links.dst
    if not chances.log.is_directed:
        src, dst = torch.minimum(src, dst), torch.maximum(src, dst)
    teller = Teller(EvidenceFinder(chances.log, usual=LOOKBACK * horizon), wording)
    asked = pd.DataFrame({"time": links.time.numpy(), "type": links.type_or_any.numpy()})
    texts: dict[int, str] = {}
    for (_, type), rows in asked.groupby(["time", "type"]).indices.items():
        alike = Links(src, dst, links.time, None if type == ANY_TYPE else links.type)[rows]
        texts.update(zip(rows, _texts(chances, alike, horizon, teller), strict=True))
    return [texts[row] for row in range(len(links))]


def _texts(chances: Chances, links: Links, horizon: float, teller: Teller) -> list[str]:
    """For links that share their time and their type."""
    texts = []
    for start in range(0, len(links), CHUNK):
        some = links[start : start + CHUNK]
        hazard = chances.hazard(float(some.time[0]), horizon, PairCutoff, some.type is not None)
        effects = _effects(hazard, some)
        for query, link in enumerate(Link.each_of(some)):
            effect = {kind: float(of_each[query]) for kind, of_each in effects.items()}
            found = {reason.kind: reason for reason in teller.finder.reasons(link)}
            told: dict[str, str] = {}
            for kind in sorted(effect, key=lambda kind: -effect[kind]):
                reason = next((found[name] for name in TOLD_AS[kind] if name in found), None)
                if reason is not None and (not told or effect[kind] >= MIN_EFFECT):
                    told[reason.kind] = teller.sentence(link, reason)
            kinds = sorted(list(told)[:MAX_REASONS], key=lambda kind: kind in _OF_ONE_END)
            texts.append(" ".join(told[kind] for kind in kinds) or teller.lack(link))
    return texts


def _effects(hazard: Hazard, links: Links) -> dict[str, Tensor]:
    """The fall of the log hazard without each kind of evidence, or with an ordinary node's activity
    in place of a node's own. It is -inf for evidence that a pair lacks."""
    known = hazard.kind.evidence(hazard.past, links)
    means = hazard.network.mean.split([part.shape[1] for part in known.parts.values()])
    whole, effects = hazard.total(links, known), {}
    for (kind, values), mean in zip(known.parts.items(), means, strict=True):
        if kind in TOLD_AS:
            blank = mean if kind in ("source", "destination") else torch.zeros(1)
            without = replace(known, parts=known.parts | {kind: blank.expand_as(values)})
            if kind in ("pair", "reverse"):
                has_met = without.parts["pair"].any(1) | without.parts["reverse"].any(1)
                without = replace(without, group=known.group.masked_fill(~has_met, NO_EVENT))
            effect = (whole / hazard.total(links, without)).log()
            effects[kind] = effect.masked_fill(~values.any(1), -torch.inf)
    return effects
