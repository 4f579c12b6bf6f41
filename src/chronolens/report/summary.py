"""A run's results, for the terminal."""

from collections.abc import Mapping

from chronolens.io.terminal import show

_MEASURES = ("fidelity@0.2", "aufsc", "agreement@0.2", "precision", "change@0.1", "stability")


def show_results(metrics: Mapping[str, float], model: str, control: str) -> None:
    """The test figures beside the control's, and the explainers beside theirs."""
    tested = [key[5:] for key in metrics if key.startswith("test/") and "/head/" not in key]
    show(
        ("test", model, control),
        [(key, metrics[f"test/{key}"], metrics.get(f"control/{key}", "")) for key in tested],
    )
    explainers = list(
        dict.fromkeys(key.split("/")[1] for key in metrics if key.startswith("explain/"))
    )
    if explainers:
        measures = [name for name in _MEASURES if f"explain/{explainers[0]}/{name}" in metrics]
        show(
            ("explainer", *measures),
            [(name, *(metrics[f"explain/{name}/{m}"] for m in measures)) for name in explainers],
        )
