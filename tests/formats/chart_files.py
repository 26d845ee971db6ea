"""Helpers for the tests of chart files."""

import json
from pathlib import Path

import pytest

from fsm_actors import ChartError, Emitted, Played, StateMachine, load_chart
from fsm_actors.chart.chart import definition_of
from fsm_actors.cli.charts import read_argument
from fsm_actors.diagrams.pictures import picture

ROOT = Path(__file__).parent.parent.parent
SAMPLES = ROOT / "examples" / "charts"
SHARED = ROOT.parent / "shared"
SCHEMA = json.loads((ROOT / "fsm_actors/formats/chart.schema.json").read_text())

needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the outside test files in ../shared are absent"
)


def write(name, content):
    """A file in the test's own folder, from bytes, text, or what JSON can hold."""
    if not isinstance(content, bytes):
        content = (content if isinstance(content, str) else json.dumps(content, indent=1)).encode()
    Path(name).write_bytes(content)
    return name


def load(name, content, *arguments, **options):
    return load_chart(write(name, content), *arguments, **options)


def errors(name, content, *arguments, **options):
    with pytest.raises(ChartError) as caught:
        load(name, content, *arguments, **options)
    return str(caught.value)


def rehearsed(name, content):
    """As the commands read it: the chart, its warnings in one text, and the names to bind."""
    opened = read_argument(write(name, content), None, None)
    return opened.chart, "\n".join(opened.warnings), opened.rehearsal.unbound


def outline(chart):
    """Enough to tell two charts apart."""
    data = chart.data_class and repr(chart.data_class()).partition("(")[2]
    return picture(chart, "mermaid").decode(), data


class Run(StateMachine):
    """A started machine that keeps its records."""

    def __init__(self, chart, data=None, seed=1):
        self.records = []
        super().__init__(chart, data, seed=seed, observer=self.records.append)
        self.parents = {state.parent for state in definition_of(chart).states.values()}
        self.start()

    def feed(self, *inputs):
        """Send each event and wait each number of seconds. Gives the active leaves."""
        for each in inputs:
            if isinstance(each, int | float):
                for _ in range(round(each * 100)):
                    self.update(0.01)
            else:
                self.send(each)
        return [key for key in self.active if key not in self.parents]

    @property
    def played(self):
        return [record.animation for record in self.records if isinstance(record, Played)]

    @property
    def emitted(self):
        return [record.value for record in self.records if isinstance(record, Emitted)]
