"""These need a `muster dev`."""

import hashlib
import os
from unittest import mock

import muster
from muster._brokers import Brokers
from support import Case, cli, sh


class WorkdirTest(Case):
    def setUp(self):
        self.client = muster.Client()
        # These are the offsets of the parts that are sent. The caller is interrupted before the one at `stop_at`.
        self.offsets, self.stop_at = [], None
        post = Brokers.post

        def watch(brokers, path, body, *rest):
            if "data" in body:
                if body["offset"] == self.stop_at:
                    raise KeyboardInterrupt
                self.offsets.append(body["offset"])
            return post(brokers, path, body, *rest)

        patch = mock.patch.object(Brokers, "post", watch)
        patch.start()
        self.addCleanup(patch.stop)

    def test_a_folder_survives_whole_and_has_the_id_that_the_cli_gives_it(self):
        folder = self.folder({
            "run.sh": "#!/bin/sh\ncat inside/* latin-* -- -ü/* d*/f*; test -d empty && readlink outside; ls -A *.pt",
            'a b/"c"\n': "1", b"latin-\xff".decode(errors="surrogateescape"): "2", "latin-😀": "2", "-ü/日本": "3",
            "d" * 99 + "/" + "f" * 255: "4", "n" * 100: "", "read-only": bytes(512), "a b.c": "",
            ".gitignore": "*.pt", ".musterignore": "!small.pt", "big.pt": "", "small.pt": "", ".git/HEAD": "",
        })
        (folder / "run.sh").chmod(0o4755)
        (folder / "read-only").chmod(0o400)
        (folder / "empty").mkdir(0o555)
        os.mkfifo(folder / "pipe")
        for name, target in {"inside": "a b", "outside": "/data/sets", "loop": "loop", "l" * 101: "t/" * 80}.items():
            (folder / name).symlink_to(target)
        alias = self.folder() / "alias"
        alias.symlink_to(folder)
        for number, target in enumerate([folder, folder / "a b/../run.sh", alias / "not/yet", folder / "..", "/"]):
            (folder / "-ü" / f".link{number}").symlink_to(target)
        ours = self.client.submit(["./run.sh"], workdir=folder)
        self.assertEqual((ours.wait(), ours.logs()), ("Succeeded", "12234/data/sets\nsmall.pt\n"))
        theirs = self.client.job(cli("run", "--detach", "--workdir", folder, "--", "true").strip())
        self.assertEqual(ours.document()["workdir"], theirs.document()["workdir"])

    def test_what_the_brokers_have_is_not_sent_again(self):
        data = os.urandom(5 << 20)
        folder = self.folder({"sub/data": data})
        self.stop_at = 2 << 20
        with self.assertRaises(KeyboardInterrupt):
            self.client.submit(["true"], workdir=folder)
        self.stop_at = None
        first = self.client.submit(["true"], workdir=folder)
        self.client.submit(["true"], workdir=folder)
        by_id = self.client.submit(sh("sha256sum <data"), workdir=first.document()["workdir"], chdir="sub")
        self.assertEqual(self.offsets, [0, 2 << 20, 4 << 20])
        self.assertEqual(list(by_id.follow()), [hashlib.sha256(data).hexdigest() + "  -\n"])

    def test_a_bad_folder_is_refused_before_it_is_sent(self):
        folder = self.folder({"model.pt": ""})
        os.truncate(folder / "model.pt", 300 << 20)
        with self.refused("WorkdirTooLarge", "limit of 256.0 MiB; its largest parts are model.pt (300.0 MiB)"):
            self.client.submit(["true"], workdir=folder)
        with self.refused("BadWorkdir", "there is no folder"):
            self.client.submit(["true"], workdir=folder / "model.pt")
        self.assertEqual(self.offsets, [])
