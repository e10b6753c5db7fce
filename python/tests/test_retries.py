"""Stand-ins for brokers fail here in ways that real ones cannot be made to at will."""

import base64
import http.server
import json
import os
import socket
import threading
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

import muster
from support import Case

BREAK, SILENCE = object(), object()
CREATED = {"applied": [{"change": "Created", "id": "1", "warning": ""}]}
JOB = {"name": "j", "podSets": [{"count": 2}], "status": {"id": "1", "state": "Running", "attempt": 1}}
NO_QUORUM = {"code": 14, "message": "no broker leads", "details": [{"@type": "x/muster.v1.Cause", "code": "NoQuorum"}]}


def chunk(rank, data, attempt=1, dropped=0, skipped=0):
    data = base64.b64encode(data).decode()
    return {"result": dict(attempt=attempt, rank=rank, data=data, dropped=str(dropped), skipped=str(skipped))}


def answer(*messages, status=200, headers=None):
    return status, headers or {}, messages


class Handler(http.server.BaseHTTPRequestHandler):
    """Gives the server's answers in order, and the last one from then on."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answers, requests = self.server.answers, self.server.requests
        status, headers, messages = answers[min(len(requests), len(answers) - 1)]
        requests.append((self.path, self.headers))
        self.close_connection = True
        self.send_response(status)
        for name, value in {"Transfer-Encoding": "chunked", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for message in messages:
            if message is SILENCE:
                self.rfile.read()
            if message in (BREAK, SILENCE):
                return
            line = message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"
            self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
        self.wfile.write(b"0\r\n\r\n")

    do_POST = do_GET

    def log_message(self, *args):
        pass


class RetryTest(Case):
    def broker(self, *answers):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.answers, server.requests, server.address = answers, [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return server

    def client(self, *brokers):
        return muster.Client(self.config(address=",".join(broker.address for broker in brokers), token="t"))

    def queries(self, broker):
        return [dict(parse_qsl(urlsplit(path).query)) for path, _ in broker.requests if "/logs" in path]

    def test_all_tries_of_a_call_have_one_key(self):
        answers = [answer(NO_QUORUM, status=503), answer(BREAK), answer(b"<html>", status=502), answer(CREATED)]
        brokers = [self.broker(each) for each in answers]
        client = self.client(*brokers)
        self.assertEqual([client.submit(["true"]).id for _ in range(2)], ["1", "1"])
        keys = [[headers["Idempotency-Key"] for _, headers in broker.requests] for broker in brokers]
        first, second = keys[-1]
        self.assertEqual(keys[:-1], [[first]] * 3)
        self.assertNotEqual(first, second)

    @mock.patch("muster._brokers.RETRY_FOR", 0.1)
    def test_it_gives_up_and_says_whether_a_write_is_in_doubt(self):
        untaken = answer(NO_QUORUM, status=503, headers={"Muster-Untaken": "1"})
        with self.refused("NoQuorum") as caught:
            self.client(self.broker(untaken)).submit(["true"])
        self.assertFalse(caught.exception.in_doubt)
        with self.refused("NoQuorum", "may or may not have taken effect") as caught:
            self.client(self.broker(answer(BREAK), untaken)).submit(["true"], name="lost")
        self.assertTrue(caught.exception.in_doubt)
        self.assertEqual(caught.exception.arguments, {"job": "lost"})

    def test_a_warning_of_the_brokers_is_passed_on(self):
        broker = self.broker(answer({"applied": [{"change": "Created", "id": "1", "warning": "it may never fit"}]}))
        with self.assertWarnsRegex(UserWarning, 'job "big": it may never fit'):
            self.client(broker).submit(["true"], name="big")

    def test_brokers_that_were_never_reached_are_tried_once(self):
        with socket.socket() as deaf, mock.patch("socket.create_connection", wraps=socket.create_connection) as dial:
            deaf.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{deaf.getsockname()[1]}"
            with self.refused("Unreachable", address) as caught:
                muster.Client(self.config(address=f"{address},{address}")).submit(["true"])
        self.assertEqual(dial.call_count, 2)
        self.assertFalse(caught.exception.in_doubt)

    def test_the_token_goes_to_no_proxy_and_after_no_redirect(self):
        other = self.broker(answer(JOB))
        url = "http://" + other.address
        broker = self.broker(answer(status=307, headers={"Location": url}))
        with mock.patch.dict(os.environ, http_proxy=url, HTTP_PROXY=url, no_proxy="", NO_PROXY=""):
            with self.refused("Unreachable", "307"):
                self.client(broker).job("j")
        self.assertEqual((len(broker.requests), other.requests), (1, []))

    def test_logs_go_on_where_they_broke_off(self):
        broker = self.broker(
            answer(JOB), answer(JOB),
            answer(chunk(0, b"a\xe6\x97"), chunk(1, b"b\n", dropped=5), BREAK),
            answer(chunk(0, b"\xa5\nend"), b'{"result": {"att', NO_QUORUM),
            answer(chunk(1, b"again\n", attempt=2), NO_QUORUM),
            answer({"error": NO_QUORUM}),
            answer(chunk(0, b"1%\r2%\r\n", attempt=2)),
        )
        with self.assertWarnsRegex(UserWarning, "5 bytes of rank 1"):
            lines = list(self.client(broker).job("j").follow())
        self.assertEqual(lines, ["[1] b\n", "[0] a日\n", "[0] end\n", "[1] again\n", "[0] 1%\r[0] 2%\r\n"])
        self.assertEqual(self.queries(broker), [
            {"follow": "true", "after.attempt": "1"},
            {"follow": "true", "after.attempt": "1", "after.offsets[0]": "3", "after.offsets[1]": "7"},
            {"follow": "true", "after.attempt": "1", "after.offsets[0]": "8", "after.offsets[1]": "7"},
            {"follow": "true", "after.attempt": "2", "after.offsets[1]": "6"},
            {"follow": "true", "after.attempt": "2", "after.offsets[1]": "6"},
        ])

    def test_a_tail_counts_only_for_what_was_written_before(self):
        broker = self.broker(answer(JOB), answer(JOB), answer(chunk(0, b"a\n", skipped=9)), answer(chunk(1, b"b\n")))
        self.assertEqual(list(self.client(broker).job("j").follow(tail=1)), ["[0] a\n", "[1] b\n"])
        self.assertEqual(self.queries(broker), [
            {"tail": "1", "after.attempt": "1"},
            {"follow": "true", "after.attempt": "1", "after.offsets[0]": "11"},
        ])

    @mock.patch("muster._brokers.RETRY_FOR", 0.01)
    @mock.patch("muster._output.SETTLED_AFTER", 0)
    @mock.patch("muster._output.READ_TIMEOUT", 0.5)
    @mock.patch("muster._job.READ_TIMEOUT", 0.5)
    def test_waiting_and_following_outlast_the_time_for_retries(self):
        quiet = [answer(JOB), answer(JOB), answer(SILENCE), answer(JOB), answer(BREAK), answer(JOB)]
        broker = self.broker(*quiet, answer({"succeeded": 0, "failed": 1, "cancelled": 0}))
        self.assertEqual(self.client(broker).job("j").wait(), "Failed")
        broker = self.broker(*quiet, answer(chunk(0, b"at last\n")))
        self.assertEqual(list(self.client(broker).job("j").follow()), ["[0] at last\n"])
