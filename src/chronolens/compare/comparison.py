"""`chronolens compare`: from run folders to a folder of tables and figures."""

import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from chronolens.compare.differences import has_intervals
from chronolens.compare.result import RunResult
from chronolens.compare.settings import Trial, as_text, described, trials_of
from chronolens.compare.table import ResultTable, as_markdown
from chronolens.compare.tables import every_run, tables_of
from chronolens.errors import RunFolderError
from chronolens.io.terminal import columns_that_fit, say, show
from chronolens.io.write import write_table
from chronolens.store.files import plain_faults
from chronolens.store.folder import RunFolder

COMPARISON = "comparison"  # its folder, inside a sweep's
SHOWN_ROWS = 40
_INDEX = ".written"  # lists the files that the next comparison may replace


def finished_runs(paths: Sequence[Path]) -> list[RunFolder]:
    """Those at or under `paths`, each once."""
    found: dict[Path, RunFolder] = {}
    for path in paths:
        files = sorted(path.rglob("run.json"))
        if not files:
            raise RunFolderError(f"{path} holds no run")
        for folder in [RunFolder(file.parent) for file in files]:
            if folder.is_finished:
                found.setdefault(folder.path.resolve(), folder)
            else:
                say(f"Note: {folder.path} has not finished, and is left out", error=True)
    if not found:
        raise RunFolderError("None of these runs has finished")
    return list(found.values())


def compare(folders: list[RunFolder], out: Path, metric: str | None = None) -> list[RunResult]:
    """Prints the comparison, and puts its files in place of the last one's."""
    if out.is_dir() and any(out.iterdir()) and not (out / _INDEX).exists():
        raise RunFolderError(f"{out} holds other files: choose a new folder with out=")
    results = [RunResult.of(folder) for folder in folders]
    comparison = Comparison.of(results, metric)
    comparison.show()
    with plain_faults(), TemporaryDirectory() as scratch:
        comparison.write(Path(scratch))
        _move_into(out, [*Path(scratch).iterdir()])
    say(f"Tables and figures are in {out}: open comparison.md")
    return results


@dataclass(frozen=True)
class Comparison:
    results: Sequence[RunResult]
    trials: list[Trial]
    tables: list[ResultTable]
    notes: list[str]

    @classmethod
    def of(cls, results: Sequence[RunResult], metric: str | None = None) -> Self:
        trials = trials_of(results, metric)
        tables = tables_of(trials)
        return cls(results, trials, tables, list(dict.fromkeys(_notes(trials, tables))))

    @property
    def printed(self) -> list[ResultTable]:
        """With one trial, the tables across trials repeat the others, and are only files."""
        is_one = len(self.trials) == 1
        return [it for it in self.tables if not (is_one and it.name.endswith("_by_data"))]

    def show(self) -> None:
        # With several trials, the tables across them hold these too.
        repeated = ("explainers", "speed") if len(self.trials) > 1 else ()
        for table in reversed(self.printed):  # the main one last, where it stays on the screen
            if table.name not in repeated:
                _show(table)
        for trial in self.trials:
            if len(trial.settings) > 1:
                say(f"Best on val/{trial.metric}: {described(trial.labels | trial.best.labels)}")
                say(f"  {trial.best.runs[0].name}")
        for note in self.notes:
            say(f"Note: {note}", error=True)

    def write(self, out: Path) -> None:
        from matplotlib import rc_context  # slow to import

        from chronolens.compare.figures import STYLE, figures_of

        for table in [*self.tables, every_run(self.results, self.trials)]:
            write_table(table.frame(), out / f"{table.name}.csv")
        page = [f"{as_markdown(note)}\n" for note in self.notes]
        page += [table.markdown() for table in self.printed]
        with rc_context(STYLE):
            for name, figure in figures_of(self.trials):
                stem = re.sub(r"[^\w.]", "_", name)
                figure.savefig(out / f"{stem}.png")
                figure.set_layout_engine("none")  # it is laid out already
                figure.savefig(out / f"{stem}.pdf")
                page.append(f"![{stem}]({stem}.png)\n")
        (out / "comparison.md").write_text("\n".join(page), encoding="utf-8")
        latex = ["% Needs \\usepackage{booktabs}", *(table.latex() for table in self.printed)]
        (out / "comparison.tex").write_text("\n".join(latex), encoding="utf-8")


def _move_into(out: Path, files: list[Path]) -> None:
    out.mkdir(exist_ok=True)
    (index := out / _INDEX).touch()
    listed = index.read_text(encoding="utf-8").splitlines()
    for file in files:
        if file.name not in listed and (out / file.name).exists():
            raise RunFolderError(f"{out / file.name} is not the last comparison's: move it away")
    for stale in [file for file in out.iterdir() if file.name in listed]:
        stale.unlink()
    index.write_text("\n".join(file.name for file in files), encoding="utf-8")
    for file in files:
        shutil.move(file, out)


def _show(table: ResultTable) -> None:
    """As much as fits the terminal."""
    text = table.text()
    width = max(columns_that_fit(text), len(table.labels) + 3)
    header, *rows = [row[:width] for row in text[: 1 + SHOWN_ROWS]]
    say(f"\n{table.title}. {table.note}")
    show(header, rows)
    if len(rows) < len(table.rows) or width < len(text[0]):
        say(f"There is more in {table.name}.csv.")


def _notes(trials: list[Trial], tables: list[ResultTable]) -> Iterator[str]:
    """What was kept apart, and why."""
    for key in trials[0].labels:
        values = ", ".join(dict.fromkeys(as_text(trial.labels[key], "null") for trial in trials))
        what = "the data's content" if key == "data.hash" else key
        yield f"The runs differ in {what} ({values}), so each is compared on its own."
    for trial in trials:
        if len({frozenset(run.config["seed"] for run in one.runs) for one in trial.settings}) > 1:
            yield "The settings were not all run with the same seeds."
        tested = {run.num_ranked("test") for run in trial.runs}
        if 0 in tested and len(tested) > 1:
            yield "Some runs have no full ranking, and are left out of it: evaluate adds it."
        if len(sizes := sorted(tested - {0})) > 1:
            yield (
                f"The runs ranked different samples of the test events (from {sizes[0]:,} to "
                f"{sizes[-1]:,}), so compare their leads over the rule, not their MRRs. Validation "
                "and differences use the events that all ranked."
            )
    paired = sum(len(table.rows) for table in tables if table.name == "differences")
    pairable = [one for one in trials if len(one.settings) > 1 and has_intervals(one.metric)]
    if paired < sum(len(trial.settings) for trial in pairable):
        yield "Some runs were tested on other queries than the best, and have no interval."
    explained = [one for trial in trials for of in trial.settings for one in of.explainers]
    if len({one.labels.get("explain.removal") for one in explained}) > 1:
        yield "Some runs mask events and others delete them, so their figures cannot be compared."
