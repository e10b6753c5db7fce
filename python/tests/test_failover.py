"""Each of these needs three brokers of its own. BROKERS has their addresses, and LEADER_PID the first one's process."""

import hashlib
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import muster
from muster._brokers import Brokers, Unanswered
from support import Case, cli, settings, sh


class FailoverTest(Case):
    def client(self, first):
        addresses = os.environ["BROKERS"].split(",")
        address = ",".join(addresses[first:] + addresses[:first])
        return muster.Client(self.config(**settings() | {"address": address}))

    def kill_leader(self):
        os.kill(int(os.environ["LEADER_PID"]), signal.SIGKILL)

    def test_follow(self):
        wait, open_gate = self.gate()
        # The leader dies between the bytes of one character.
        script = rf"seq 500; printf '\346\227'; {wait}; printf '\245\n'; seq 501 1000"
        job = self.client(0).submit(sh(script), pods=2)
        at_leader, at_follower = [self.client(first).job(job.id).follow() for first in (0, 1)]
        with ThreadPoolExecutor() as pool:
            state = pool.submit(job.wait)
            try:
                starts = [[next(lines) for _ in range(1000)] for lines in (at_leader, at_follower)]
                self.kill_leader()
            finally:
                open_gate()
            for start, rest in zip(starts, (at_leader, at_follower)):
                lines = start + list(rest)
                wanted = [f"[{rank}] {text}\n" for rank in (0, 1) for text in [*range(1, 501), "日", *range(501, 1001)]]
                self.assertEqual(sorted(lines, key=lambda line: line[:3]), wanted)
            self.assertEqual(state.result(), "Succeeded")

    def test_submit(self):
        try_once, lost = Brokers.try_once, []

        def lose_first_answer(brokers, request):
            response = try_once(brokers, request)
            if lost:
                return response
            lost.append(response["applied"][0]["id"])
            self.kill_leader()
            raise Unanswered(muster.Error("the answer was lost"))

        with mock.patch.object(Brokers, "try_once", lose_first_answer):
            job = self.client(0).submit(["echo", "once"])
        self.assertEqual([job.id], lost)
        self.assertEqual((job.wait(), job.logs()), ("Succeeded", "once\n"))
        self.assertEqual(len(json.loads(cli("get", "jobs", "-o", "json"))["items"]), 1)

    def test_upload(self):
        data = os.urandom(3 << 20)
        post, offsets = Brokers.post, []

        def kill_before_second_part(brokers, path, body):
            if "data" in body:
                offsets.append(body["offset"])
                if len(offsets) == 2:
                    self.kill_leader()
            return post(brokers, path, body)

        with mock.patch.object(Brokers, "post", kill_before_second_part):
            job = self.client(0).submit(sh("sha256sum <data"), workdir=self.folder({"data": data}))
        self.assertEqual(offsets, [0, 2 << 20, 0, 2 << 20])
        self.assertEqual(list(job.follow()), [hashlib.sha256(data).hexdigest() + "  -\n"])
