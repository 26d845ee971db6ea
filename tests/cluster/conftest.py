import math

import pytest

from fsm_actors.cluster import coordinator
from fsm_actors.cluster.connection import start_cluster


@pytest.fixture(scope="module")
def cluster(loopback_only):
    with start_cluster(3) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """Of three worker processes. One that an earlier test has killed is replaced."""
    cluster.wait_for_workers()
    return cluster.client


@pytest.fixture
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(coordinator, "LEAST_SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(coordinator, "CHECKPOINT_SHARE", math.inf)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Puts a scenario file in a working folder of its own."""
    monkeypatch.chdir(tmp_path)

    def write(source, name="scenario.py"):
        (tmp_path / name).write_text(source, "utf-8")
        return str(tmp_path / name)

    return write
