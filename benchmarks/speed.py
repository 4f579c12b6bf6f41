"""The speed tables of docs/performance.md. Run it on a quiet machine.

python -m benchmarks.speed [--device cuda] [PART ...]
"""

import argparse
import subprocess
import sys
from time import perf_counter

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.markdown import print_table
from benchmarks.steps import Stepper, seconds
from chronolens.graph import Queries

MATRIX_SIDE = {"cpu": 1024, "cuda": 8192}


def peer(device: torch.device) -> None:
    from benchmarks import throughput  # needs the `benchmark` extra

    found = {name: throughput.compare(name, str(device)) for name in throughput.STEPS}
    print("", throughput.table(list(found.values())), sep="\n")
    mixer = found["graphmixer"]
    print(f"\nOne epoch of TGM's GraphMixer takes {mixer.epoch_events / mixer.peer:.1f} s.")


def step(device: torch.device, options: str = "model=sig") -> None:
    header = ["Options", "Step, ms", "GFLOP/s", "Of a plain product's", "Lookup and batching"]
    print_table(header, [_step_row(options, device)])


def compiled(device: torch.device) -> None:
    step(device, "model=sig compile=true")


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
    rows = [_explaining_row(model, device) for model in ("sig", "tally")]
    print_table(["Model", "Prediction, µs", "With its explanation, µs", "Ratio"], rows)


def _explaining_row(name: str, device: torch.device) -> list[str]:
    run = Stepper(["data=uci", f"model={name}"], device)
    model, history = run.model.eval(), run.data.past.history.to(device)
    queries = Queries.of(run.data.examples("val").links[:200].flatten()).to(device)
    alone, explained = seconds(
        device, lambda: model(queries, history), lambda: model(queries, history).events.score
    )
    per_query = [f"{1e6 * time / len(queries):.1f}" for time in (alone, explained)]
    return [f"`{name}`", *per_query, f"{explained / alone:.2f}x"]


def sizes(device: torch.device) -> None:
    """The SIG paper's figure 6."""
    settings = [(n, 1) for n in (10, 20, 50, 100)] + [(20, 2), (20, 3)]
    rows = []
    for num_recent, hops in settings:
        options = ["data=uci", f"model.num_recent={num_recent}", f"model.num_hops={hops}"]
        run = Stepper([*options, "model=sig"], device)
        (each,) = seconds(device, run.step, calls=3)
        rows.append([num_recent, hops, f"{run.data.batch_size / each:,.0f}"])
    print_table(["N", "Hops", "Events a second"], rows)


def commands(device: torch.device) -> None:
    rows = []
    for arguments in (["--help"], ["train", "model.widht=8"], ["train", "model.num_hops=9"]):
        start = perf_counter()
        program = "from chronolens.cli.main import main; main()"
        subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
        rows.append([f"`chronolens {' '.join(arguments)}`", f"{perf_counter() - start:.2f}"])
    print_table(["Command", "Seconds"], rows)


def main() -> None:
    known = (peer, step, compiled, explaining, sizes, commands)
    parts = {part.__name__: part for part in known}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=f"of {', '.join(parts)}")
    parser.add_argument("--device", type=torch.device, default="cpu")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.device)


if __name__ == "__main__":
    main()
