"""A PostgreSQL server of the tests' own, on loopback."""

import glob
import itertools
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg


def find_programs():
    found = shutil.which("pg_ctl") or max(glob.glob("/usr/lib/postgresql/*/bin/pg_ctl"), default="")
    return Path(found).parent if found else None


class PostgreSQL:
    def __init__(self, parent=None):
        self.folder = Path(tempfile.mkdtemp(prefix="postgres-", dir=parent))
        self.user = "nobody" if os.getuid() == 0 else None  # It refuses to run as root.
        if self.user:
            shutil.chown(self.folder, self.user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.numbers = itertools.count()
        self.run("initdb", "--no-sync", "--auth=trust", "--username=game", "--wal-segsize=1")
        self.start()

    def run(self, program, *arguments):
        command = [find_programs() / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd="/", check=True, capture_output=True)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k ''"
        self.run("pg_ctl", "start", "-o", options, "-l", self.folder / "log")

    def stop(self):
        """As a crash would."""
        self.run("pg_ctl", "stop", "-m", "immediate")

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def new_store(self):
        address = f"postgresql://game@127.0.0.1:{self.port}/postgres"
        schema = f"s{next(self.numbers)}"
        execute(address, f"CREATE SCHEMA {schema}")
        return f"{address}?options=-csearch_path%3D{schema}"


def execute(store, statement):
    is_sqlite = not store.startswith("postgresql")
    with closing(sqlite3.connect(store) if is_sqlite else psycopg.connect(store)) as connection:
        cursor = connection.execute(statement)
        rows = cursor.fetchall() if cursor.description else None
        connection.commit()
        return rows
