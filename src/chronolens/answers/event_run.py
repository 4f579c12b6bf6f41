"""A run on events: its history, and the ways to add to it, to replace it and to keep it."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from chronolens.answers.run import Run
from chronolens.data.event_log import EventLog, Tables
from chronolens.data.events import HISTORY_FILE, EventTable
from chronolens.data.periods import Gathering
from chronolens.data.preparation import Preparation
from chronolens.data.readers import READING_OPTIONS, Input, read_later_events, with_options
from chronolens.errors import DataError, require
from chronolens.io.download import no_downloads
from chronolens.store.building import ReaderFactory
from chronolens.store.files import plain_faults
from chronolens.store.folder import RunFolder
from chronolens.store.history import save_run, saved_history
from chronolens.store.migrations import saved_schema

if TYPE_CHECKING:
    from chronolens.data.links import LinkData

LEAST_HELD = 0.75  # of the training events, in a table that is taken for the whole history


def check_arguments(reading: Iterable[str]) -> None:
    """A question takes every keyword that it does not know for an option of reading a table."""
    for name in reading:
        require(
            name in READING_OPTIONS,
            f"There is no argument {name}: Python's help() lists those of this call",
        )


class EventRun(Run):
    #: The cached properties that are worked out from the log, and go when it changes.
    of_the_log: tuple[str, ...] = ()
    #: Whether the history is still the one that the run was trained on.
    has_own_history = True

    @cached_property
    def log(self) -> EventLog:
        """Read without the DataModule where that can be, since Lightning is slow to import."""
        if saved := saved_history(self.folder):
            table, added_at = saved
            return replace(self._log_of(table, is_gathered=True), added_at=added_at)
        if "data" not in vars(self) and (rows := self._training_rows()) is not None:
            return self._log_of(rows)
        return cast("LinkData", self.data).past

    @property
    def training_end(self) -> float:
        """The time of the last event that the model was trained on."""
        return float(self.manifest["fitted"]["training_end"])

    def with_events(
        self,
        new_rows: Tables | None = None,
        *,
        src_table: Input | None = None,
        dst_table: Input | None = None,
        node_features: Input | None = None,
        **reading: Any,
    ) -> Self:
        """A run whose history also holds those of these rows that it lacked, and whose node tables
        also hold the rows of these. This run and its folder stay as they are."""
        tables = {"src_table": src_table, "dst_table": dst_table, "node_features": node_features}
        node_rows = {name: table for name, table in tables.items() if table is not None}
        require(new_rows is not None or node_rows, "with_events needs rows, or a node table")
        require(new_rows is not None or not reading, f"{', '.join(reading)}: there are no rows")
        return self._on(self.log.append(with_options(new_rows, **reading), **node_rows))

    def with_history(self, events: Tables, **reading: Any) -> Self:
        """A run whose history is these events and no others, whatever they leave out."""
        is_at_hand = "log" in vars(self) or "history" in self.manifest
        schema = self.log.schema if is_at_hand else saved_schema(self.path)
        run = self._on(self._log_of(read_later_events(with_options(events, **reading), schema)))
        run.has_own_history = False
        return run

    def save(self, folder: str | Path) -> Self:
        """Keeps this run and its history as a run folder, and returns the run that lives there.

        The folder is a new one, or an earlier save of this run whose rows are all in this one.
        """
        path = Path(folder).expanduser().absolute()
        with plain_faults():
            save_run(self.folder, self.log.table, self.log.added_at, path, self._keep_training_rows)
        return self.__class__(RunFolder(path), str(self.device))._on(self.log)

    def _given(self, events: Tables | None, reading: dict[str, Any] | None = None) -> Self:
        """The run that answers a question which came with `events`, and these options for them."""
        reading = reading or {}
        check_arguments(reading)
        if events is None:
            require(
                not reading,
                f"There is no argument {', '.join(reading)}, except to say how to read events=",
            )
            return self
        run = self.with_history(events, **reading)
        table, trained_on = run.log.table, round(self.spec.span / self.spec.mean_gap)
        held = int(table.time.searchsorted(self.training_end, side="right"))
        if held < len(table) and held < LEAST_HELD * trained_on:
            raise DataError(
                f"events= stands for the whole history, but {table.name} has {held:,} of the "
                f"{trained_on:,} events of the training period. To add its rows, use "
                "run.with_events(rows), or add=FILE in a command. To do without the earlier ones, "
                "use run.with_history(rows), or history=FILE"
            )
        return run

    def _on(self, log: EventLog) -> Self:
        """This run on another log, without what it had worked out from its own."""
        if log is vars(self).get("log"):
            return self
        run = copy.copy(self)
        for name in self.of_the_log:
            vars(run).pop(name, None)
        run.log = log
        return run

    def _keep_training_rows(self, copy: Path) -> None:
        """For a run that still reads them from the user's file."""
        is_own_file = "path" in self.config["data"]
        if is_own_file and self.has_own_history and not (copy / HISTORY_FILE).exists():
            self.data.save(copy)

    def _training_rows(self) -> EventTable | None:
        """None where only the DataModule can make the history."""
        options = self.config["data"]
        if options.get("shift"):
            return None
        if (self.path / HISTORY_FILE).exists():
            return EventTable.read(self.path / HISTORY_FILE, saved_schema(self.path))
        with self.folder.reading("run.json"):
            names = self.manifest["fitted"].get("reader_options")
        if names is None or "path" in names or self.manifest["kind"] != "stream":
            return None
        reader = ReaderFactory.of(self.config)(**{name: options[name] for name in names})
        split_column = options["split"] if isinstance(options["split"], str | int) else None
        with no_downloads():
            table: EventTable = reader.read(split_column)
        self.check_unchanged(table.digest)
        return table

    def _log_of(self, table: EventTable, is_gathered: bool = False) -> EventLog:
        with self.folder.reading("run.json"):
            preparation = Preparation.from_dict(self.manifest["fitted"]["preparation"])
        table, gathering = table.narrowed(preparation.widths), None
        if self.manifest["kind"] == "snapshots":
            directed = self.config["data"]["directed"]
            gathering = Gathering(self.spec.period, directed, self.spec.weight_feature)
            table = table if is_gathered else gathering(table)
        return EventLog.of(table, preparation, self.spec.tick, gathering)
