"""Choosing the study that suits a model and its explainers."""

from collections.abc import Mapping

import torch

from chronolens.data.base import TemporalData
from chronolens.data.links import LinkData
from chronolens.explain.base import Explainer
from chronolens.explain.event_study import study_events
from chronolens.explain.explanation import Findings
from chronolens.explain.settings import StudySettings
from chronolens.models.base import LinkModel, Model


def study(
    model: Model,
    data: TemporalData,
    explainers: Mapping[str, Explainer],
    settings: StudySettings,
    device: torch.device,
) -> Findings:
    """The model must be in evaluation mode, on `device`."""
    assert isinstance(model, LinkModel) and isinstance(data, LinkData)
    return study_events(model, data, explainers, settings, device)
