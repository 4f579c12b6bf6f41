"""What the timed comparisons share: their options, their clock, a brief training and a process."""

import argparse
import time
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import torch
from lightning import Trainer

from chronolens.training.trainers import build_trainer


def parse(description: str, models: Collection[str]) -> argparse.Namespace:
    """Also sets torch's threads."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("overrides", nargs="*", help="as for train.py; the data is UCI by default")
    parser.add_argument("--model", action="append", choices=models, help="by default, each")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    args = parser.parse_args()
    args.models = args.model or list(models)
    torch.set_num_threads(args.threads)
    return args


def stopwatch(device: torch.device, cpu_time: bool = False) -> Callable[[], float]:
    """Seconds, read once the device has finished its work. `cpu_time` counts this process's own
    seconds, which on one thread other processes hardly move."""

    def now() -> float:
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        return time.process_time() if cpu_time else time.perf_counter()

    return now


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a new process, so that the peak memory is the function's own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def brief_trainer(device: torch.device, steps: int, **arguments: Any) -> Trainer:
    """Trains for `steps` in silence, without validation."""
    return build_trainer(
        {"accelerator": device.type, "devices": [device.index] if device.index else 1},
        max_steps=steps,
        limit_val_batches=0,
        enable_progress_bar=False,
        enable_model_summary=False,
        **arguments,
    )
