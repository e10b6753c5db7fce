"""These need a `muster dev`."""

import copy
import json
import os
import pickle
import sys
from datetime import datetime, timedelta, timezone
from unittest import mock

import muster
from support import Case, cli, settings, sh


class JobTest(Case):
    def setUp(self):
        self.client = muster.Client()

    def test_a_sweep_is_run_and_its_results_are_read(self):
        script = "import json, os; print(json.dumps({'loss': float(os.environ['LR']) * int(os.environ['SEED'])}))"
        sweep = self.client.submit(
            [sys.executable, "train.py"], workdir=self.folder({"train.py": script}),
            matrix={"LR": [0.5, 0.25], "SEED": range(1, 4)}, parallel=4, fail_after=2,
        )
        self.assertEqual(sweep.wait(), "Succeeded")
        self.assertEqual([json.loads(task.logs())["loss"] for task in sweep.tasks()], [0.5, 1, 1.5, 0.25, 0.5, 0.75])
        self.assertEqual(sweep.task(4).document()["podSets"][0]["env"], {"LR": "0.25", "SEED": "2"})
        self.assertEqual(sweep.status()["tasks"]["succeeded"], 6)
        self.assertEqual(sweep.document()["array"]["failAfter"], 2)
        self.assertEqual(sweep.logs(), cli("logs", sweep.id))
        with self.refused("NoSuchTask"):
            sweep.task(6)

    def test_keywords_make_the_job_that_flags_make(self):
        first = self.client.submit(["true"])
        keywords = dict(
            queue="research", pods=3, min=2, image="busybox", max_clusters=2, cluster="east", cpu=0.5, memory="1Gi",
            gpus=1, time=timedelta(minutes=90), priority=4, retries=2, array=3, parallel=2, after=first, chdir="/tmp",
            label={"a": "b"}, labels={"c": 1}, env={"X": 1, "PATH": None}, gpu_model="h100, a100",
        )
        flags = (
            "--queue research --pods 3 --min 2 --image busybox --max-clusters 2 --cluster east --cpu 0.5 --memory 1Gi "
            f"--gpus 1 --time 90m --priority 4 --retries 2 --array 3 --parallel 2 --after {first.id} --chdir /tmp "
            "-l a=b -l c=1 -e X=1 -e PATH --gpu-model h100 --gpu-model a100"
        )
        full = self.client.submit(["true"], **keywords)
        for ours, words in [(first, []), (full, flags.split())]:
            theirs = self.client.job(cli("run", "--detach", *words, "--", "true").strip())
            differences = {"name": "", "status": ""}
            self.assertEqual(ours.document() | differences, theirs.document() | differences)

    def test_gpu_models_are_a_list_and_need_gpus(self):
        with self.assertWarnsRegex(UserWarning, "will wait"):
            job = self.client.submit(["true"], gpus=1, gpu_model=["h100", "a100"])
        self.assertEqual(job.document()["podSets"][0]["gpuModels"], ["h100", "a100"])
        for keywords in [dict(gpu_model="h100"), dict(gpus=1, gpu_model=[]), dict(gpus=1, gpu_model=4090)]:
            with self.refused("InvalidField"):
                self.client.submit(["true"], **keywords)

    def test_gpu_models_have_an_order(self):
        for models in [{"h100", "a100"}, b"h100"]:
            with self.refused("InvalidField", "tried in order"):
                self.client.submit(["true"], gpus=1, gpu_model=models)

    def test_a_job_is_waited_for_and_cancelled(self):
        job = self.client.submit(sh("echo up; exec sleep 600"), name="sleeper")
        by_name = self.client.submit(["true"], after="sleeper")
        by_list = self.client.submit(["true"], after=[job, by_name.name])
        self.assertEqual(next(job.follow()), "up\n")
        with self.assertRaises(TimeoutError):
            job.wait(timeout=0.05)
        self.client.job("sleeper").cancel()
        self.assertEqual([each.wait() for each in (job, by_name, by_list)], ["Cancelled"] * 3)
        self.assertEqual(job.wait(timeout=0), "Cancelled")
        self.assertEqual(by_list.status()["reason"], "DependencyFailed")

    def test_logs_by_rank_attempt_and_tail(self):
        gang = self.client.submit(sh('echo one; printf "two $RANK"'), pods=2)
        retried = self.client.submit(sh("echo try $MUSTER_ATTEMPT; exit 3"), retries=1)
        array = self.client.submit(sh("echo $MUSTER_TASK"), pods=2, array=2)
        self.assertEqual([job.wait() for job in (gang, retried, array)], ["Succeeded", "Failed", "Succeeded"])
        self.assertEqual(gang.logs(), "[0] one\n[1] one\n[0] two 0\n[1] two 1\n")
        self.assertEqual(gang.logs(), cli("logs", gang.id))
        self.assertEqual(gang.logs(rank=1), "one\ntwo 1")
        self.assertEqual(gang.logs(rank=0, tail=1), "two 0")
        self.assertEqual(list(gang.follow(tail=1)), ["[0] two 0\n", "[1] two 1\n"])
        self.assertEqual(list(gang.follow(tail=0)), [])
        self.assertEqual((retried.logs(attempt=1), retried.logs()), ("try 1\n", "try 2\n"))
        self.assertEqual(list(array.follow()), ["[0/0] 0\n", "[0/1] 0\n", "[1/0] 1\n", "[1/1] 1\n"])
        with self.refused("NoSuchAttempt"):
            array.logs(attempt=2)
        with self.refused("NoSuchRank"):
            gang.logs(rank=2)
        with self.refused("NotAnArray"):
            gang.tasks()

    def test_a_progress_bar_comes_as_it_is_drawn(self):
        wait, go_on = self.gate()
        job = self.client.submit(sh(rf"printf '\r10%%'; {wait}; printf '\r20%%\n'"), array=1)
        parts = job.follow()
        self.assertEqual(next(parts), "[0] \r[0] 10%")
        go_on()
        self.assertEqual(list(parts), ["\r[0] 20%\n"])

    def test_documents_are_applied_and_rerun(self):
        documents = [
            {"kind": "Queue", "name": "applied", "guarantee": {"cpu": 1}},
            {
                "kind": "Job", "name": "reader", "queue": "applied", "workdir": self.folder({"😀": "text"}),
                "podSets": [{"resources": {"cpu": 1}, "command": ["cat", "😀"]}],
            },
        ]
        before = copy.deepcopy(documents)
        first = self.client.apply(documents)
        self.assertEqual([(each["name"], each["change"]) for each in first], [
            ("applied", "Created"), ("reader", "Created"),
        ])
        self.assertEqual(list(self.client.job("reader").follow()), ["text"])
        self.assertEqual(self.client.apply(documents)[1]["change"], "Unchanged")
        again = self.client.apply(documents, rerun=True)[1]
        self.assertNotEqual(again["id"], first[1]["id"])
        self.assertEqual(self.client.job(again["id"]).wait(), "Succeeded")
        self.assertEqual(documents, before)

    def test_a_document_may_have_the_values_that_yaml_gives(self):
        job = {"kind": "Job", "name": "numbers", "podSets": [{"env": {"N": 1}, "command": sh("echo $N $0") + [2]}]}
        reservation = {
            "kind": "Reservation", "name": "late", "deadline": datetime(2001, 1, 1, tzinfo=timezone.utc),
            "stages": [{"resources": {"cpu": 1}, "duration": "1m"}],
        }
        self.client.apply([job, None])
        self.assertEqual(list(self.client.job("numbers").follow()), ["1 2\n"])
        for documents in ([job], [self.client.job("numbers").document()]):
            before = self.client.job("numbers")
            before.wait()
            again = self.client.job(self.client.apply(documents, rerun=True)[0]["id"])
            self.assertNotEqual(again.id, before.id)
            self.assertEqual(list(again.follow()), ["1 2\n"])
        with self.refused("DeadlinePassed"):
            self.client.apply([reservation])

    def test_a_taken_name_is_an_error(self):
        self.client.submit(["true"], name="taken")
        for command in (["true"], ["false"]):
            with self.refused("NameTaken", "muster delete job taken"):
                self.client.submit(command, name="taken")

    def test_an_error_has_its_cause(self):
        with self.refused("NotFound", 'there is no job "nope"') as caught:
            self.client.job("nope")
        copied = pickle.loads(pickle.dumps(caught.exception))
        self.assertEqual((copied.code, copied.arguments), ("NotFound", {"kind": "job", "name": "nope"}))
        with self.refused("InvalidField", "podSets[0].minCount"):
            self.client.submit(["true"], min=2)
        with self.refused("Malformed", 'did you mean "command"'):
            self.client.apply([{"kind": "Job", "podSets": [{"comand": ["true"]}]}])
        with mock.patch.dict(os.environ, MUSTER_TOKEN="wrong"), self.refused("UnknownToken"):
            muster.Client(self.config(**settings())).submit(["true"])

    def test_bad_keywords_are_refused(self):
        for keywords, words in [
            (dict(command="echo hi"), "give a list"),
            (dict(parallel=2), "give array or matrix"),
            (dict(matrix={"LR": "0.1"}), "give a list"),
            (dict(time=60), 'time is 60; give text with a unit, as in "60s"'),
            (dict(pods=1.5), "give a whole number"),
            (dict(name=7), "give text"),
            (dict(after=[]), "after is empty"),
            (dict(workdir=""), "workdir is empty"),
            (dict(env={"NOT_SET_HERE": None}), "no variable NOT_SET_HERE"),
        ]:
            with self.subTest(keywords), self.refused("InvalidField", words):
                self.client.submit(**{"command": ["true"], **keywords})
