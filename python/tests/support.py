"""What the tests share. The Go tests in test/python start the brokers, and name their client.yaml in MUSTER_CONFIG."""

import os
import subprocess
import tempfile
import unittest
from contextlib import contextmanager
from pathlib import Path

import yaml

import muster


class Case(unittest.TestCase):
    def folder(self, files=None):
        """Makes a folder with some files, which lasts as long as the test."""
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        return write(Path(temporary.name).resolve(), files or {})

    def config(self, **settings):
        return self.folder({"client.yaml": yaml.safe_dump(settings)}) / "client.yaml"

    def gate(self):
        """Returns a shell command that waits, and a function that lets it end."""
        file = self.folder({"gate": ""}) / "gate"
        return f"while [ -e {file} ]; do sleep 0.05; done", file.unlink

    @contextmanager
    def refused(self, code, words=""):
        with self.assertRaises(muster.Error) as caught:
            yield caught
        self.assertEqual(caught.exception.code, code, caught.exception)
        self.assertIn(words, str(caught.exception))


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(content))
    return folder


def settings():
    return yaml.safe_load(Path(os.environ["MUSTER_CONFIG"]).read_text())


def cli(*args):
    return subprocess.run(["muster", *args], check=True, stdout=subprocess.PIPE).stdout.decode()


def sh(script):
    return ["sh", "-c", script]
