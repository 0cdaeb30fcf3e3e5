"""The audit log's outcome for work whose caller has left. A lock in PostgreSQL holds it up."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from kempool.v1 import kem_pb2, kem_pb2_grpc
from keys_support import ALG, serve
from testkit.serving import PATIENCE, wait_until

HOLDER = "FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"


@contextlib.contextmanager
def locked(database):
    script = f"BEGIN; LOCK TABLE kempool_versions; SELECT pg_sleep({PATIENCE})"
    with ThreadPoolExecutor() as threads:
        threads.submit(database.sql, script)
        wait_until(lambda: database.values(f"SELECT pid {HOLDER}"), "the lock")
        try:
            yield
        finally:
            database.sql(f"SELECT pg_terminate_backend(pid) {HOLDER}")


@pytest.mark.parametrize("outcome", ["DEADLINE_EXCEEDED", "CANCELLED"])
def test_work_that_its_caller_left_is_not_logged_as_ok(cluster, here, outcome):
    database, request = cluster.database(), kem_pb2.EncapsulateRequest(key_name="k")
    item = kem_pb2.Operation(encapsulate=request)
    timeout = PATIENCE if outcome == "CANCELLED" else 3

    def lines():
        return [line for line in server.records() if line.get("action") == "encap"]

    with serve(here, database) as server, grpc.insecure_channel(server.address) as channel:
        server.client.create_key("k", ALG)
        stub = kem_pb2_grpc.KemServiceStub(channel)
        with locked(database):
            calls = [
                stub.Encapsulate.future(request, timeout),
                stub.Batch.future(kem_pb2.BatchRequest(operations=[item] * 2), timeout),
                stub.Stream(iter([item]), timeout),
            ]
            wait_until(lambda: server.metric("kempool_key_lookups_total") == 4, "the items")
            if outcome == "CANCELLED":
                assert all(call.cancel() for call in calls)
            wait_until(lambda: sum(line["count"] for line in lines()) == 4, "their outcomes")
    assert {(line["key"], line["outcome"]) for line in lines()} == {("k", outcome)}
