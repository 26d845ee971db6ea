import pytest
from databases import PostgreSQL, find_programs


@pytest.fixture(scope="session")
def postgresql():
    if find_programs() is None:
        pytest.skip("PostgreSQL is not installed")
    server = PostgreSQL()
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "rooms.db")
    return request.getfixturevalue("postgresql").new_store()
