"""The speed tables of docs/performance.md. Run it on a quiet machine.

python -m benchmarks.speed [--device cuda] [PART ...]
"""

import argparse
import subprocess
import sys
from time import perf_counter

import numpy as np
import torch
from lightning.pytorch.callbacks import EarlyStopping
from torch.utils.flop_counter import FlopCounterMode

import chronolens
from benchmarks.bench import stopwatch
from benchmarks.markdown import print_table
from benchmarks.steps import Stepper, seconds
from chronolens.data.negatives import HistoricalPairs
from chronolens.graph import Links, Queries
from chronolens.training.trainers import build_trainer

TARGET_AP = 0.96
MATRIX_SIDE = {"cpu": 1024, "cuda": 8192}


def peer(device: torch.device) -> None:
    from benchmarks import throughput  # needs the `benchmark` extra

    found = {name: throughput.compare(name, str(device)) for name in throughput.STEPS}
    print("", throughput.table(list(found.values())), sep="\n")
    mixer = found["graphmixer"]
    print(f"\nOne epoch of TGM's GraphMixer takes {mixer.epoch_events / mixer.peer:.1f} s.")


def learning(device: torch.device) -> None:
    """The time to a validation AP, with the stages and without their cache."""
    (task, data), now = chronolens.build("data=uci"), stopwatch(device)
    stop = EarlyStopping("val/ap", mode="max", stopping_threshold=TARGET_AP, patience=20)
    options = {"accelerator": device.type, "devices": 1, "enable_progress_bar": False}
    trainer = build_trainer(options, [stop], val_check_interval=50, max_epochs=3)
    start = now()
    for name, stage in task.pending_stages.items():
        task.model.get_submodule(name).load_state_dict(stage(data))
    staged, task.pending_stages = now(), {}
    trainer.fit(task, data)
    reached = trainer.callback_metrics["val/ap"]
    print(
        f"\nsig_plus reaches a validation AP of {reached:.4f} after {now() - start:.1f} s: "
        f"{staged - start:.1f} s for the stages, then {trainer.global_step} steps."
    )


def step(device: torch.device, *variants: str) -> None:
    rows = [_step_row(variant, device) for variant in variants or ("model=sig_plus", "model=sig")]
    header = ["Options", "Step, ms", "GFLOP/s", "Of a plain product's", "Lookup and batching"]
    print_table(header, rows)


def compiled(device: torch.device) -> None:
    step(device, "model=sig_plus compile=true")


def _step_row(options: str, device: torch.device) -> list[str]:
    """Only the matrix products of an eager step count as useful work."""
    run, eager = (Stepper(["data=uci", *o.split()], device) for o in (options, options.split()[0]))
    with FlopCounterMode(display=False) as counter:
        for _ in range(10):
            eager.step()
    side = MATRIX_SIDE[device.type]
    matrix = torch.randn(side, side, device=device)

    def look_up() -> None:
        batch = next(run.batches)
        links, history = batch.queries.links, batch.history
        history.recent(batch.queries.node, batch.queries.time, run.model.num_recent)
        if run.model.num_meetings:
            history.between(links.src, links.dst, links.time, run.model.num_meetings)

    whole, lookup, product = seconds(device, run.step, look_up, lambda: matrix @ matrix)
    rate = counter.get_total_flops() / 10 / whole
    shares = (rate / (2 * side**3 / product), lookup / whole)
    return [
        f"`{options}`",
        f"{whole * 1e3:.1f}",
        f"{rate / 1e9:.0f}",
        *map("{:.1%}".format, shares),
    ]


@torch.no_grad()
def explaining(device: torch.device) -> None:
    rows = [_explaining_row(model, device) for model in ("sig_plus", "sig")]
    print_table(["Model", "Prediction, µs", "With its explanation, µs", "Ratio"], rows)


def _explaining_row(name: str, device: torch.device) -> list[str]:
    run = Stepper(["data=uci", f"model={name}"], device)
    model, history = run.model.eval(), run.data.past.history.to(device)
    queries = Queries.of(run.data.examples("val").links[:200].flatten()).to(device)

    def call(explain: bool) -> None:
        model.training = not explain  # SIG's own switch; its layers stay in evaluation mode
        model(queries, history)

    alone, explained = seconds(device, lambda: call(False), lambda: call(True))
    per_query = [f"{1e6 * time / len(queries):.1f}" for time in (alone, explained)]
    return [f"`{name}`", *per_query, f"{explained / alone:.2f}x"]


def sizes(device: torch.device) -> None:
    """The SIG paper's figure 6."""
    settings = [(n, 1) for n in (10, 20, 50, 100)] + [(20, 2), (20, 3)]
    rows = []
    for num_recent, hops in settings:
        options = ["data=uci", f"model.num_recent={num_recent}", f"model.num_hops={hops}"]
        runs = [Stepper([*options, f"model={model}"], device) for model in ("sig", "sig_plus")]
        times = seconds(device, *(run.step for run in runs), calls=3)
        rows.append([num_recent, hops, *(f"{runs[0].data.batch_size / t:,.0f}" for t in times)])
    print_table(["N", "Hops", "`sig`, events/s", "`sig_plus`, events/s"], rows)


def negatives(device: torch.device) -> None:
    run, now = Stepper(["data=mathoverflow"], device), stopwatch(device)
    table, positions, rng = run.data.table, run.data.scored("test"), np.random.default_rng(0)
    positives, history = run.data.links(positions), run.data.past.history.to(device)
    run.step()  # builds the index
    start = now()
    pairs = HistoricalPairs(table.src, table.dst, table.time)
    starts = (-np.inf, table.time[positions[0]])
    drawn = Links.cat([pairs.draw(positives, rng, since) for since in starts], dim=1).flatten()
    middle = now()
    run.model.eval()
    with torch.no_grad():
        for first in range(0, len(drawn), 400):
            run.model(Queries.of(drawn[first : first + 400]).to(device), history)
    print(
        f"\nMath Overflow's {len(drawn):,} historical and inductive test negatives take "
        f"{middle - start:.2f} s to draw and {now() - middle:.1f} s to score with sig_plus."
    )


def commands(device: torch.device) -> None:
    rows = []
    for arguments in (["--help"], ["train", "model.widht=8"], ["train", "model.num_hops=9"]):
        start = perf_counter()
        program = "from chronolens.cli.main import main; main()"
        subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
        rows.append([f"`chronolens {' '.join(arguments)}`", f"{perf_counter() - start:.2f}"])
    print_table(["Command", "Seconds"], rows)


def main() -> None:
    known = (peer, learning, step, compiled, explaining, sizes, negatives, commands)
    parts = {part.__name__: part for part in known}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=f"of {', '.join(parts)}")
    parser.add_argument("--device", type=torch.device, default="cpu")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.device)


if __name__ == "__main__":
    main()
