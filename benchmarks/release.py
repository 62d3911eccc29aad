"""Runs a timing in release 0.1.0 and in this tree, each in a process of its own."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from functools import cache
from pathlib import Path

RELEASE = "c80e7e8"
ROOT = Path(__file__).parent.parent


@cache
def _folder():
    folder = tempfile.TemporaryDirectory()
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, capture_output=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder.name, filter="data")
    for tree in folder.name, ROOT:  # Both get their bytecode, as an installation by pip would.
        subprocess.run([sys.executable, "-m", "compileall", "-q", "backdoor_theory", "empirics"], cwd=tree, check=True)
    return folder


def run_in(tree, *arguments, **environment):
    """What a Python process prints, with the packages of `tree`: "0.1.0" or "now"."""
    folder = _folder().name if tree == "0.1.0" else str(ROOT)
    environment = os.environ | {"PYTHONPATH": folder} | environment
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True, text=True).stdout


def measured_in(tree, script, *arguments, **environment):
    """The JSON that a script of this folder prints."""
    return json.loads(run_in(tree, "-P", Path(__file__).with_name(script), *arguments, **environment))
