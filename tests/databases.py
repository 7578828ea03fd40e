"""Real database engines. Each runs in process or on a socket in a temporary directory; Spark binds to loopback.

Each has adverse but common settings: a case-insensitive collation, and a session time zone other than UTC.
"""

import contextlib
import datetime as dt
import importlib
import math
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import ClassVar

import duckdb
import pandas as pd
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
from support import require

TABLE = "my table"
TIME_ZONE = "America/New_York"
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0


def get_type_name(field):
    predicates = {
        "instant": lambda arrow_type: pa.types.is_timestamp(arrow_type) and arrow_type.tz,
        "datetime": pa.types.is_timestamp,
        "date": pa.types.is_date,
        "time": pa.types.is_time,
        "duration": pa.types.is_duration,
        "float32": pa.types.is_float32,
        "double": pa.types.is_floating,
        "integer": pa.types.is_integer,
        "boolean": pa.types.is_boolean,
    }
    return next((name for name, predicate in predicates.items() if predicate(field.type)), "text")


def convert_to_arrow(X):
    """Convert `X` to an Arrow table. A missing float is NULL in even rows and NaN in odd rows."""
    columns = {}
    for name, column in X.items():
        if column.dtype.kind == "f":
            columns[name] = pa.array(column.to_numpy(), mask=column.isna().to_numpy() & (X.index % 2 == 0))
            continue
        array = pa.array(column.astype(object) if isinstance(column.dtype, pd.CategoricalDtype) else column)
        if pa.types.is_timestamp(array.type):
            array = array.cast(pa.timestamp("us", array.type.tz and "UTC"))
        elif pa.types.is_duration(array.type):
            array = array.cast(pa.duration("us"))
        elif pa.types.is_null(array.type):
            array = array.cast(pa.string())
        columns[name] = array
    return pa.table(columns)


def convert_rows(table, **conversions):
    """Return the rows of `table` as Python tuples, applying `conversions` by column type name."""
    columns = []
    for field, column in zip(table.schema, table.columns):
        convert = conversions.get(get_type_name(field))
        values = column.to_pylist()
        columns.append([None if value is None else convert(value) for value in values] if convert else values)
    return list(zip(*columns))


class Database:
    types: ClassVar = {
        "instant": "TIMESTAMPTZ",
        "datetime": "TIMESTAMP",
        "date": "DATE",
        "time": "TIME",
        "duration": "INTERVAL",
        "float32": "REAL",
        "double": "DOUBLE PRECISION",
        "integer": "BIGINT",
        "boolean": "BOOLEAN",
        "text": "TEXT COLLATE NOCASE",
    }
    quote_character = '"'
    stores_infinity = True
    stores_float32 = True

    def __init__(self, connection):
        self.connection = connection
        self.table = self.quoted(TABLE)

    def quoted(self, name):
        return (
            self.quote_character + name.replace(self.quote_character, 2 * self.quote_character) + self.quote_character
        )

    def run(self, sql):
        self.connection.execute(sql)

    def rows(self, sql):
        return self.connection.execute(sql).fetchall()

    def create(self, table, table_options=""):
        columns = ", ".join(f"{self.quoted(field.name)} {self.types[get_type_name(field)]}" for field in table.schema)
        self.run(f"DROP TABLE IF EXISTS {self.table}")
        self.run(f"CREATE TABLE {self.table} ({columns}){table_options}")


class SQLite(Database):
    stores_float32 = False

    @classmethod
    @contextlib.contextmanager
    def connect(cls):
        with contextlib.closing(sqlite3.connect(":memory:")) as connection:
            yield cls(connection)

    def load(self, table):
        self.create(table)
        as_text = dict.fromkeys(["instant", "datetime", "date", "time"], lambda value: value.isoformat())
        rows = convert_rows(table, **as_text, duration=dt.timedelta.total_seconds)
        self.connection.executemany(f"INSERT INTO {self.table} VALUES ({', '.join('?' * table.num_columns)})", rows)


class DuckDB(Database):
    @classmethod
    @contextlib.contextmanager
    def connect(cls):
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:  # it would download them
            connection.execute(f"SET TimeZone = '{TIME_ZONE}'")
            yield cls(connection)

    def load(self, table):
        self.create(table)
        self.connection.register("incoming", table)
        self.run(f"INSERT INTO {self.table} SELECT * FROM incoming")


class Postgres(Database):
    @classmethod
    @contextlib.contextmanager
    def connect(cls):
        debian_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        pg_ctl = require(debian_paths[-1] if debian_paths else shutil.which("pg_ctl"), "PostgreSQL")
        user = "postgres" if IS_ROOT else None  # it refuses to run as root
        with tempfile.TemporaryDirectory() as directory:
            if user:
                shutil.chown(directory, user)

            def run(*arguments):
                command = [pg_ctl, "-D", f"{directory}/data", *arguments]
                subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

            run("initdb", "-o", "-A trust -U tester -E UTF8 --no-locale --no-sync")
            settings = f"-k {directory} -c listen_addresses='' -c fsync=off -c jit=off -c timezone={TIME_ZONE}"
            run("start", "-w", "-l", f"{directory}/log", "-o", settings)
            try:
                with psycopg.connect(host=directory, user="tester", dbname="postgres", autocommit=True) as connection:
                    connection.execute(
                        "CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
                    )
                    yield cls(connection)
            finally:
                run("stop", "-m", "immediate")

    def load(self, table):
        self.create(table)
        with self.connection.cursor().copy(f"COPY {self.table} FROM STDIN") as copy:
            for row in convert_rows(table):
                copy.write_row(row)


class MySQL(Database):
    types: ClassVar = Database.types | {
        "instant": "TIMESTAMP(6) NULL",
        "datetime": "DATETIME(6)",
        "time": "TIME(6)",
        "duration": "TIME(6)",
        "float32": "FLOAT",
        "text": "VARCHAR(100) COLLATE utf8mb4_general_ci",
    }
    quote_character = "`"
    stores_infinity = False

    @classmethod
    @contextlib.contextmanager
    def connect(cls):
        pymysql = importlib.import_module("pymysql")
        server = require(os.environ.get("MYSQLD") or shutil.which("mysqld"), "MySQL's server, on the path or in MYSQLD")
        with tempfile.TemporaryDirectory() as directory:
            command = [server, "--no-defaults", f"--datadir={directory}/data", *(["--user=root"] if IS_ROOT else [])]
            subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
            command += [f"--socket={directory}/socket", "--skip-networking", "--mysqlx=OFF", "--skip-log-bin"]
            with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
                try:
                    while not Path(directory, "socket").exists() and process.poll() is None:
                        time.sleep(0.1)
                    with pymysql.connect(unix_socket=f"{directory}/socket", user="root", autocommit=True) as connection:
                        connection.query("CREATE DATABASE tests")
                        connection.select_db("tests")
                        yield cls(connection)
                finally:
                    process.kill()

    def run(self, sql):
        self.connection.query(sql)

    def rows(self, sql):
        with self.connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall()

    def load(self, table):
        def replace_nan(number):
            return None if math.isnan(number) else number

        self.create(table)
        rows = convert_rows(table, double=replace_nan, float32=replace_nan)
        self.run("SET time_zone = '+00:00'")
        with self.connection.cursor() as cursor:
            cursor.executemany(f"INSERT INTO {self.table} VALUES ({', '.join(['%s'] * table.num_columns)})", rows)
        self.run("SET time_zone = '-05:00'")


class ClickHouse(Database):
    types: ClassVar = {
        "instant": f"Nullable(DateTime64(6, '{TIME_ZONE}'))",
        "datetime": "Nullable(DateTime64(6, 'UTC'))",
        "date": "Nullable(Date32)",
        "time": "Nullable(String)",
        "duration": "Nullable(Float64)",
        "float32": "Nullable(Float32)",
        "double": "Nullable(Float64)",
        "integer": "Nullable(Int64)",
        "boolean": "Nullable(Bool)",
        "text": "Nullable(String)",
    }

    @classmethod
    @contextlib.contextmanager
    def connect(cls):
        with contextlib.closing(importlib.import_module("chdb.session").Session()) as session:
            session.query(f"SET session_timezone = '{TIME_ZONE}'")
            session.query("SET use_structure_from_insertion_table_in_table_functions = 0")
            yield cls(session)

    def run(self, sql):
        self.connection.query(sql)

    def rows(self, sql):
        is_long = len(sql) > 262_144  # the manual says to raise these limits for a large tree
        for limit in ("max_query_size", "max_ast_elements", "max_expanded_ast_elements"):
            self.run(f"SET {limit} = {10**8 if is_long else 'DEFAULT'}")
        return convert_rows(pa.ipc.open_file(self.connection.query(sql, "Arrow").bytes()).read_all())

    def load(self, table):
        self.create(table, " ENGINE = MergeTree ORDER BY tuple()")
        rows = convert_rows(table, time=str, duration=dt.timedelta.total_seconds)
        with tempfile.TemporaryDirectory() as directory:
            pq.write_table(
                pa.table({f"c{i}": column for i, column in enumerate(zip(*rows))}), f"{directory}/rows.parquet"
            )
            self.run(f"INSERT INTO {self.table} SELECT * FROM file('{directory}/rows.parquet')")


class Spark(Database):
    quote_character = "`"

    @classmethod
    @contextlib.contextmanager
    def connect(cls):
        os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
        os.environ["PYSPARK_PYTHON"] = sys.executable
        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.memory": "4g",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.session.timeZone": TIME_ZONE,
        }
        builder = importlib.import_module("pyspark.sql").SparkSession.builder
        with builder.master("local[2]").config(map=settings).getOrCreate() as session:
            session.sparkContext.setLogLevel("OFF")
            with tempfile.TemporaryDirectory() as directory:
                database = cls(session)
                database.directory = directory
                yield database

    def rows(self, sql):
        return convert_rows(self.connection.sql(sql).toArrow())

    def load(self, table):
        stored_columns, select_list = {}, []
        for i, (field, column) in enumerate(zip(table.schema, table.columns)):
            kind = get_type_name(field)
            stored_columns[f"c{i}"] = column.cast(pa.string()) if kind == "time" else column
            expressions = {"text": f"c{i} COLLATE UTF8_LCASE", "duration": f"c{i} * INTERVAL '0.000001' SECOND"}
            select_list.append(f"{expressions.get(kind, f'c{i}')} AS {self.quoted(field.name)}")
        path = tempfile.mkdtemp(dir=self.directory)
        pq.write_table(pa.table(stored_columns), f"{path}/rows.parquet", row_group_size=100_000)
        self.connection.read.parquet(path).selectExpr(*select_list).createOrReplaceTempView(self.table)


DATABASES = {
    "sqlite": SQLite,
    "duckdb": DuckDB,
    "postgres": Postgres,
    "mysql": MySQL,
    "clickhouse": ClickHouse,
    "spark": Spark,
}
