"""Runs the chart's pods as local processes, changing only addresses and mount points."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import grpc
from chart import behind, container, environment, pods, secrets
from grpc_health.v1 import health_pb2, health_pb2_grpc

from servers import Server, answers, free_port, is_open, program

_NOBODY = 65534


class LocalPod(Server):
    def __init__(self, name, release, folder=None):
        self._release, self.pod = release, release.pods[name]
        self._folder, self.ports = folder or release.folder / name, release.ports[name]
        self._mounts = self._mount()
        variables = {key: self._value(value) for key, value in environment(self.pod).items()}
        command = self._command(container(self.pod))
        super().__init__(command, None, release.folder / f"{name}.log", variables | {"TMPDIR": self._mounts["/tmp"]})

    def _mount(self):
        volumes, mounts = {volume["name"]: volume for volume in self.pod["spec"]["volumes"]}, {}
        for mount in container(self.pod)["volumeMounts"]:
            (folder := self._folder / mount["name"]).mkdir(parents=True, exist_ok=True)
            if secret := volumes.get(mount["name"], {}).get("secret"):
                for key, content in self._release.secrets[secret["secretName"]].items():
                    (folder / key).write_bytes(content)
            mounts[mount["mountPath"]] = str(folder)
        return mounts

    def _local(self, text):
        if "\n" in text:  # a script
            return text
        text = re.sub(r"[\w-]+\.audits\.svc:\d+", lambda found: self._release.address(found[0]), text)
        text = re.sub(r"(?:(?<=0\.0\.0\.0:)|(?<=-port=))\d+", lambda found: str(self.ports[int(found[0])]), text)
        text = re.sub(rf"(?<![^=])({'|'.join(self._mounts)})\b", lambda found: self._mounts[found[0]], text)
        return text.replace("0.0.0.0", "127.0.0.1")

    def _value(self, value):
        if isinstance(value, str):
            return self._local(value)
        source = value["secretKeyRef"]
        return self._local(self._release.secrets[source["name"]][source["key"]].decode())

    def _command(self, described):
        name, *arguments = described["command"]
        own = {"hilum": [sys.executable, "-m", "hilum"], "python": [sys.executable]}
        return [*(own.get(name) or [program(name)]), *map(self._local, arguments)]

    def launch(self):
        for step in self.pod["spec"].get("initContainers", []):
            subprocess.run(self._command(step), check=True)
        return super().launch()

    def passes(self, probe):
        """As the kubelet would ask."""
        asked = container(self.pod)[probe]
        if "httpGet" in asked:
            return answers(f"http://127.0.0.1:{self.ports[asked['httpGet']['port']]}{asked['httpGet']['path']}")
        if "tcpSocket" in asked:
            return is_open(self.ports[asked["tcpSocket"]["port"]])
        with grpc.insecure_channel(f"127.0.0.1:{self.ports[asked['grpc']['port']]}") as channel:
            try:
                answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=30)
            except grpc.RpcError:
                return False
        return answer.status == health_pb2.HealthCheckResponse.SERVING

    def is_ready(self):
        return self.passes("readinessProbe")

    def kill(self):
        """Triton is asked to stop first, since a killed Python backend leaves its shared memory behind."""
        if self.process and self.command[0].endswith("tritonserver"):
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(timeout=30)
        super().kill()

    def complete(self):
        """Runs a pod that ends by itself, and answers with its log."""
        try:
            assert self.launch().process.wait(timeout=600) == 0, self.log.read_text()[-3000:]
        finally:
            self.kill()
        return self.log.read_text()


class LocalDatabase(LocalPod):
    """PostgreSQL refuses to run as root, and no other user may enter root's test folders. So it gets its own."""

    def __init__(self, release, folder):
        super().__init__("database", release, folder)
        self.environment["PATH"] = f"{Path(program('initdb')).parent}{os.pathsep}{os.defpath}"
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", f"{_NOBODY}:{_NOBODY}", folder], check=True)
            self.command[:0] = [program("setpriv"), f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]

    def is_ready(self):
        """Its port opens a moment before it takes connections."""
        asking = [program("pg_isready"), "--quiet", "--host=127.0.0.1", f"--port={self.ports['postgresql']}"]
        return subprocess.run(asking, check=False).returncode == 0

    def kill(self):
        """Its children leave its process group, so it is asked to end them, as its image's stop signal does."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(timeout=30)
        super().kill()


class LocalRelease:
    def __init__(self, objects, folder):
        self.objects, self.folder, self.pods, self.ports = objects, folder, pods(objects), {}
        self.secrets = secrets(objects)
        for name, pod in self.pods.items():
            self.ports[name] = {}
            for port in container(pod).get("ports", []):
                self.ports[name] |= dict.fromkeys((port["name"], port["containerPort"]), free_port())

    def address(self, in_cluster):
        name, port = behind(self.objects, in_cluster)
        return f"127.0.0.1:{self.ports[name][port]}"
