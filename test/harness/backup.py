"""Clusters that start from a base backup of another."""

import contextlib
from collections.abc import Iterator, Mapping

from harness.cluster import Cluster, wait_until


@contextlib.contextmanager
def base_backup(source: Cluster, settings: Mapping[str, str] | None = None) -> Iterator[Cluster]:
    """A copy of a running cluster, not yet started."""
    name = f"{source.folder.name}-copy"
    copy = Cluster(name, {**source.settings, **(settings or {})}, source.installation)
    copy.destroy()
    try:
        copy.make_folder()
        source.run_as_server("pg_basebackup", "--no-sync", "--checkpoint=fast", "-D", copy.data)
        yield copy
    finally:
        copy.destroy()


@contextlib.contextmanager
def standby_of(primary: Cluster, settings: Mapping[str, str] | None = None) -> Iterator[Cluster]:
    following = {
        "primary_conninfo": primary.conninfo().replace("'", "''"),
        "wal_retrieve_retry_interval": "50ms",
    }
    with base_backup(primary, {**following, **(settings or {})}) as standby:
        (standby.data / "standby.signal").touch()
        standby.start()
        yield standby


def await_replay(standby: Cluster, primary: Cluster) -> None:
    """Waits until the standby has all that the primary has done so far."""
    position = primary.psql("SELECT pg_logical_emit_message(true, 'replay', '')")
    arrived = f"SELECT pg_last_wal_replay_lsn() > '{position}'"
    wait_until(lambda: standby.psql(arrived) == "t", "the standby has caught up")
