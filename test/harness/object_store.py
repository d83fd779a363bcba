"""A SeaweedFS server that speaks S3 on loopback."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow.fs  # type: ignore[import-untyped]

from harness.cluster import wait_until
from harness.installation import CHECKOUT

ACCESS_KEY = "tester"
SECRET_KEY = "a-secret-that-must-not-show"
BUCKET = "lake"
SERVICES = ["master", "volume", "filer", "s3"]


def find_program() -> str | None:
    """SeaweedFS on the PATH, or where "make test-s3" puts it."""
    return shutil.which("weed") or shutil.which("weed", path=CHECKOUT / "build/seaweedfs/bin")


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as sockets:
        servers = [
            sockets.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def server_definition(name: str, port: int, secret: str = SECRET_KEY, timeout: int = 30) -> str:
    return f"""
        CREATE SERVER {name} FOREIGN DATA WRAPPER laser
            OPTIONS (endpoint 'http://127.0.0.1:{port}', timeout '{timeout}');
        CREATE USER MAPPING FOR CURRENT_USER SERVER {name}
            OPTIONS (access_key '{ACCESS_KEY}', secret_key '{secret}')"""


def client(port: int) -> pyarrow.fs.S3FileSystem:
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    return pyarrow.fs.S3FileSystem(
        access_key=ACCESS_KEY,
        secret_key=SECRET_KEY,
        region="us-east-1",
        endpoint_override=f"http://127.0.0.1:{port}",
        allow_bucket_creation=True,
    )


def takes_objects(port: int) -> bool:
    try:
        client(port).create_dir(BUCKET)
        with client(port).open_output_stream(f"{BUCKET}/ready") as stream:
            stream.write(b"yes")
    except OSError:
        return False
    return True


@contextlib.contextmanager
def object_store(program: str) -> Iterator[int]:
    """Yields the port."""
    names = [f"{service}.port{kind}" for service in SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "tester", "credentials": credentials, "actions": ["Admin"]}
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            *(program, "server", "-s3", "-s3.config=s3.json", "-dir=.", "-ip=127.0.0.1"),
            *("-master.telemetry=false", "-s3.port.iceberg=0", "-master.raftHashicorp"),
            "-master.volumeSizeLimitMB=1024",
            "-volume.max=30",
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
            try:
                wait_until(lambda: takes_objects(ports["s3.port"]), "the object store is up")
                yield ports["s3.port"]
            finally:
                server.kill()
