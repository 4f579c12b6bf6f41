"""The commands that use a finished run: for each, its function, a summary and its help."""

_SHARED = """
  run=      a finished run folder
  add=      a file of further events, to add to the history
  events=   a file to use as the whole history, in place of the training file.
            Give add= or events= once for each file, or as [A,B]
  out=      a new .csv, .tsv or .parquet file; without it, the result is printed
  device=   cpu (the default) or cuda
  data.separator=, data.date_format= and the like say how to read the files, as in train"""
_HORIZON = "such as 7d or 12h, or a number in the unit of the data's times"
_VERB = "what an event is, such as paid; the run's report.verb if omitted"

COMMANDS = {
    "evaluate": (
        "chronolens.cli.answers:evaluate",
        "score a saved run again, into a new folder",
        """usage: chronolens evaluate run=DIR [protocol=NAME] [explainer=NAME] [out=DIR] [...]

  run=        a finished run folder; it is left as it is
  protocol=   default, dyglib or sig_paper; the run's own if omitted
  explainer=  such as pbone, or [self,pbone]; the run's own if omitted
  out=        the new folder; by default one under outputs/
  also        data.shift=, data.path= (if the file has moved), data.batch_size=, logger=,
              trainer.accelerator=, and the keys under explain., explainer. and protocol.""",
    ),
    "predict": (
        "chronolens.cli.answers:predict",
        "score the links, or forecast the readings, listed in a file",
        f"""usage: chronolens predict run=DIR queries=FILE [horizon=LENGTH] [...]

  queries=  a table of src, dst and time; with no time, a query is about now.
            For a run on signals: node and step
  horizon=  adds the chance that each pair links within it:
            {_HORIZON}
{_SHARED}""",
    ),
    "explain": (
        "chronolens.cli.answers:explain",
        "show which past events led to each prediction",
        f"""usage: chronolens explain run=DIR queries=FILE [explainer=NAME] [...]

  queries=    as for predict
  explainer=  such as self, pbone or lrp; the run's own if omitted
  verb=       {_VERB}
{_SHARED}""",
    ),
    "recommend": (
        "chronolens.cli.answers:recommend",
        "list the likeliest next destinations of some sources",
        f"""usage: chronolens recommend run=DIR src=ID [k=10] [new_only=true] [...]

  src=         a source's id; give it once for each source, or as [A,B]
  sources=     in place of src=, a text file with an id on each line
  candidates=  such a file of the destinations to choose among; by default all known nodes
  time=        now if omitted
  k=           how many for each source
  new_only=    true leaves out those that the source has met
  shortlist=   score only this many for each source, picked by simple counts; for slow models
  exhaustive=  true scores every node, even where the model would search a large graph
{_SHARED}""",
    ),
    "outlook": (
        "chronolens.cli.answers:outlook",
        "list the pairs likeliest to link within a horizon, with chances and reasons",
        f"""usage: chronolens outlook run=DIR horizon=LENGTH [k=100] [new_only=true] [...]

  horizon=   {_HORIZON}
  time=      when the horizon starts; now if omitted
  k=         how many pairs
  new_only=  true lists only pairs that have never met
  verb=      {_VERB}
{_SHARED}""",
    ),
    "backtest": (
        "chronolens.cli.answers:backtest",
        "check the chances against what happened in past horizons",
        f"""usage: chronolens backtest run=DIR horizon=LENGTH [since=TIME] [k=100] [...]

  horizon=  {_HORIZON}
  since=    when the first period starts; by default eight horizons before now
  k=        how many of the likeliest pairs are checked in each period
{_SHARED}""",
    ),
    "forecast": (
        "chronolens.cli.answers:forecast",
        "forecast every node's coming readings, with intervals",
        """usage: chronolens forecast run=DIR [time=TIME] [level=0.9] [...]

  run=      a finished run on signals
  time=     forecast from the readings up to this one; by default the last
  level=    the share of readings that the interval from low to high should hold
  events=   readings to use in place of the training file
  graph=    a graph to use in place of the run's; predict and explain take it too
  out=      a new .csv, .tsv or .parquet file; without it, the result is printed
  device=   cpu (the default) or cuda
  data.separator=, data.date_format= and the like say how to read events=, as in train""",
    ),
    "surprises": (
        "chronolens.cli.answers:surprises",
        "list the recent events that the model least expected",
        f"""usage: chronolens surprises run=DIR [since=TIME] [k=20] [...]

  since=    the time to look from; by default the rows of add=, or else the last 1,000 events
  k=        how many events
{_SHARED}""",
    ),
}
