PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
DEMO := logger=csv trainer.enable_progress_bar=false

.PHONY: demo test

demo: .venv/installed
	$(BIN)/python train.py $(DEMO) data=events data.path=docs/examples/messages.csv \
		data.time=sent_at "report.verb='wrote to'"
	$(BIN)/python train.py $(DEMO) model=sig data=events data.path=docs/examples/messages.csv \
		data.time=sent_at "report.verb='wrote to'" model.num_recent=10 report.answers=false \
		trainer.max_epochs=4
	$(BIN)/python train.py $(DEMO) model=gcn_gru data=road data.steps=6 trainer.max_epochs=5

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --nbmake --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) torch==2.13.0
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev]'
	touch $@
