"""Real Dask, Flink and S3 servers on the loopback address."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.waiting import wait_for

ROOT = Path(__file__).parents[2]
# A client that misses its options reaches a closed port, and no cloud or metadata server.
NO_CLOUD = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_ACCESS_KEY_ID": "unused",
    "AWS_SECRET_ACCESS_KEY": "unused",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "GCE_METADATA_HOST": "127.0.0.1:9",
    "NO_GCE_CHECK": "true",
    "NO_PROXY": "*",
    "no_proxy": "*",
}


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def get(url):
    """None while the server is not up."""
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False)


class Processes(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self._started = folder, 0

    def start(self, *command):
        self._started += 1
        log = self.folder / f"{type(self).__name__}-{self._started}.log"
        with open(log, "w") as file:
            process = subprocess.Popen(
                list(map(str, command)),
                stdout=file,
                stderr=file,
                env={**os.environ, **NO_CLOUD, "PYTHONPATH": str(ROOT)},
                cwd=self.folder,
                start_new_session=True,
            )
        process.log = log
        self.callback(self.kill, process)
        return process

    def kill(self, process):
        """With its children."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Dask(Processes):
    """A scheduler and two workers, as pipelines/README.md starts them."""

    def __enter__(self):
        address_file = self.folder / "scheduler.json"
        common = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        common.append(f"--scheduler-file={address_file}")
        self.start(sys.executable, "-m", "dask", "scheduler", "--port=0", *common)
        self._workers = [
            self.start(
                sys.executable, "-m", "dask", "worker", "--nthreads=1", "--no-nanny", *common
            )
            for _ in range(2)
        ]
        wait_for(lambda: all("Registered to" in w.log.read_text() for w in self._workers))
        address = json.loads(address_file.read_text())["address"]
        self.flags = [
            f"--flagfile={ROOT / 'pipelines/dask.flags'}",
            f"--beam_option=--dask_client_address={address}",
        ]
        return self

    def kill_a_worker(self):
        self.kill(self._workers[0])


class Flink(Processes):
    """A JobManager and two TaskManagers, each of which starts its own Python worker."""

    def __init__(self, folder, jar):
        super().__init__(folder)
        self._jar = jar

    def __enter__(self):
        rest, rpc = free_ports(2)
        hosts = ["rest.address", "rest.bind-address", "jobmanager.rpc.address"]
        hosts += ["jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host"]
        megabytes = {"task.heap.size": 512, "managed.size": 256, "task.off-heap.size": 128}
        megabytes |= dict.fromkeys(["framework.heap.size", "framework.off-heap.size"], 128)
        megabytes |= dict.fromkeys(["network.min", "network.max", "jvm-metaspace.size"], 128)
        megabytes |= dict.fromkeys(["jvm-overhead.min", "jvm-overhead.max"], 192)
        settings = dict.fromkeys(hosts, "127.0.0.1") | {
            "rest.port": rest,
            "jobmanager.rpc.port": rpc,
            "heartbeat.interval": "1s",
            "restart-strategy.type": "exponential-delay",
            "restart-strategy.exponential-delay.attempts-before-reset-backoff": 5,
            "classloader.resolve-order": "parent-first",
            "io.tmp.dirs": self.folder,
            "web.tmpdir": self.folder,
            "taskmanager.cpu.cores": 1,
            **{f"taskmanager.memory.{name}": f"{size}m" for name, size in megabytes.items()},
        }
        (self.folder / "config.yaml").write_text(
            "".join(f"{k}: {v}\n" for k, v in settings.items())
        )
        self._start_java("entrypoint.StandaloneSessionClusterEntrypoint")
        self._workers = [self._start_java("taskexecutor.TaskManagerRunner") for _ in range(2)]
        boot = self.folder / "boot"
        boot.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m tests.beam.flink_worker "$@"\n')
        boot.chmod(0o755)
        self.url = f"http://127.0.0.1:{rest}"
        wait_for(
            lambda: (
                (answer := get(f"{self.url}/overview")) and answer.json().get("slots-total") == 2
            )
        )
        options = {
            "flink_master": self.url,
            "flink_job_server_jar": self._jar,
            "parallelism": 2,
            "sdk_worker_parallelism": 1,
            "environment_type": "PROCESS",
            "environment_config": json.dumps({"command": str(boot)}),
        }
        self.flags = [f"--flagfile={ROOT / 'pipelines/flink.flags'}"]
        self.flags += [f"--beam_option=--{name}={value}" for name, value in options.items()]
        return self

    def _start_java(self, main):
        opened = [
            f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("lang", "util", "nio")
        ]
        quick = ["-XX:TieredStopAtLevel=1", "-Xmx1g"]
        main = f"org.apache.flink.runtime.{main}"
        return self.start("java", *opened, *quick, "-cp", self._jar, main, "--configDir", ".")

    def jobs(self):
        """The oldest first."""
        jobs = get(f"{self.url}/jobs/overview").json()["jobs"]
        return sorted(jobs, key=lambda job: job["start-time"])

    def replace_a_worker(self):
        self.kill(self._workers[0])
        self._workers[0] = self._start_java("taskexecutor.TaskManagerRunner")


class ObjectStore(Processes):
    """SeaweedFS, with made-up credentials."""

    def __enter__(self):
        import boto3

        key, secret = "made-up-key", "made-up-secret"
        identity = {"name": "tests", "actions": ["Admin", "Read", "Write", "List"]}
        identity["credentials"] = [{"accessKey": key, "secretKey": secret}]
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        names = [f"{s}.port{g}" for s in ("s3", "master", "volume", "filer") for g in ("", ".grpc")]
        ports = dict(zip([*names, "metricsPort"], free_ports(9), strict=True))
        self.start(
            *("weed", "server", "-s3", "-dir=.", "-s3.config=s3.json", "-s3.port.iceberg=0"),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-metricsIp=127.0.0.1"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=100"),
            *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
            *(f"-{name}={port}" for name, port in ports.items()),
        )
        url, self._metrics = (f"http://127.0.0.1:{ports[n]}" for n in ("s3.port", "metricsPort"))
        wait_for(lambda: get(url) is not None)
        self.client = boto3.Session(key, secret, region_name="local").client("s3", endpoint_url=url)
        options = {"endpoint_url": url, "access_key_id": key, "secret_access_key": secret}
        self.beam_options = [f"--s3_{name}={value}" for name, value in options.items()]
        self.flags = [f"--beam_option={option}" for option in self.beam_options]
        return self

    def contents(self, bucket, prefix=""):
        listed = self.client.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])
        keys = [entry["Key"] for entry in listed if not entry["Key"].endswith("/")]
        return {
            key.removeprefix(prefix): self.client.get_object(Bucket=bucket, Key=key)["Body"].read()
            for key in keys
        }

    def traffic(self, bucket):
        """The bytes that were written to a bucket and read from it, by the server's own count."""
        families = text_string_to_metric_families(get(f"{self._metrics}/metrics").text)
        own = {
            s.name: s.value for f in families for s in f.samples if s.labels.get("bucket") == bucket
        }
        return [
            own[f"SeaweedFS_s3_bucket_traffic_{way}_bytes_total"] for way in ("received", "sent")
        ]
