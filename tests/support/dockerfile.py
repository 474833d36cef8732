"""Carries out a Dockerfile's steps with no Docker engine: on this machine's Python, with its paths under a folder."""

import fnmatch
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

_IMAGE_PATH = re.compile(r"(?<![\w/])(?=/(?:opt|build|data)\b)")
_NEEDS_ROOT = ("useradd",)
_NO_EFFECT = {"USER", "EXPOSE", "ENTRYPOINT", "CMD"}


def _stages(text, arguments):
    """Each stage's parent and instructions, by name."""
    stages, steps = {}, None
    for line in re.sub(r"(?m)^#.*", "", text).replace("\\\n", " ").splitlines():
        instruction, _, rest = line.strip().partition(" ")
        if instruction == "FROM":
            parent, _, name = Template(rest).substitute(arguments).split()
            stages[name] = parent, (steps := [])
        elif instruction == "ARG" and steps is None:
            arguments.setdefault(*rest.split("="))
        elif instruction:
            steps.append((instruction, rest))
    return stages


class Build:
    """All stages share one tree, since a virtual environment cannot be moved."""

    def __init__(self, context, root, **arguments):
        self._context, self._root, self._done = context, root, set()
        self._stages = _stages((context / "docker/Dockerfile").read_text(), arguments)
        self._ignore = [line for line in (context / ".dockerignore").read_text().splitlines() if line[:1] != "#"]
        (root / "base").mkdir()
        (root / "base/python").symlink_to(Path(sys.executable).resolve())
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("HILUM_", "PYTHON"))
        }
        self.environment["PATH"] = f"{root}/base:{os.defpath}"
        self.folder = root

    def _moved(self, text):
        return _IMAGE_PATH.sub(str(self._root), text)

    def _copy(self, sources, target):
        for name in sources:
            rules = [rule for rule in self._ignore if fnmatch.fnmatch(name, rule.lstrip("!"))]
            assert not rules or rules[-1].startswith("!"), f".dockerignore keeps {name} from the build"
            if (source := self._context / name).is_dir():
                shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(source, target)

    def run(self, command):
        done = subprocess.run(
            ["/bin/sh", "-c", command],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout[-2000:]}\n{done.stderr[-3000:]}"
        return done.stdout

    def _step(self, instruction, rest):
        if other := re.match(r"--(?:mount=\S*)?from=(\w+)\S*", rest):
            self.stage(other[1])
            rest = rest.removeprefix(other[0]).strip()
        rest = self._moved(rest)
        if instruction == "ENV":
            self.environment |= (pair.split("=") for pair in shlex.split(Template(rest).substitute(self.environment)))
        elif instruction == "WORKDIR":
            self.folder = Path(rest)
            self.folder.mkdir(exist_ok=True)
        elif instruction == "COPY" and other:
            source, target = rest.split()
            assert source == target
            assert Path(source).exists()
        elif instruction == "COPY":
            *sources, target = rest.split()
            self._copy(sources, self.folder / target)
        elif instruction == "RUN":
            if not rest.startswith(_NEEDS_ROOT):
                self.run(rest)
        else:
            assert instruction in {"ARG", *_NO_EFFECT}, f"{instruction} is not understood"

    def stage(self, name):
        if name in self._stages and name not in self._done:
            self._done.add(name)
            parent, steps = self._stages[name]
            self.stage(parent)
            for step in steps:
                self._step(*step)
