"""These need a `muster dev`."""

import json
from datetime import date, datetime, timedelta, timezone

import muster
from support import Case, cli


class ReportTest(Case):
    def setUp(self):
        self.client = muster.Client()

    def test_a_report_has_the_hours_that_the_cli_prints(self):
        job = self.client.submit(["sleep", "0.1"], queue="research", cluster="east", cpu=0.5, memory="2Gi")
        self.assertEqual(job.wait(), "Succeeded")
        report = self.client.report(by=["queue", "cluster"], since="2d", queue="research")
        (item,) = report.items
        self.assertEqual((item.queue, item.cluster, item.owner, item.day), ("research", "east", None, None))
        self.assertEqual(item.hours, json.loads(cli("report", "-o", "json"))["items"][0]["hours"])
        self.assertAlmostEqual(item.hours["memory"] / item.hours["cpu"], 4)
        self.assertEqual(item.lost_hours, {})
        self.assertTrue(report.since < report.counted_from < report.until)

        first = self.client.report(by="day, model").items[0]
        self.assertIsInstance(first.day, date)
        self.assertEqual(first.model, "")
        self.assertEqual(self.client.report(owner="nobody").items, [])

    def test_times_are_widened_to_days(self):
        midnight = datetime(2020, 1, 31, tzinfo=timezone.utc)
        for since in ["2020-01-31", "2020-02-01T01:00:00.5+02:00", midnight.date(), midnight + timedelta(hours=23)]:
            report = self.client.report(since=since, until="2020-02-01T00:00:01Z")
            self.assertEqual((report.since, report.until), (midnight, midnight + timedelta(days=2)), since)
        for since, until in [("10d12h", "36h"), (timedelta(days=9), timedelta(0))]:
            report = self.client.report(since=since, until=until)
            self.assertEqual(report.until - report.since, timedelta(days=10))

    def test_mistakes_are_refused(self):
        for keywords, words in [
            ({"since": "yesterday"}, "since is 'yesterday'"),
            ({"until": 30}, "until is 30"),
            ({"since": timedelta(days=-1)}, "a timedelta ago"),
            ({"queue": ""}, "queue is empty"),
            ({"by": []}, "by is empty"),
            ({"by": "team"}, 'cannot be by "team"'),
        ]:
            with self.refused("InvalidField", words):
                self.client.report(**keywords)
        with self.refused("NotFound", "reserch"):
            self.client.report(queue="reserch")
