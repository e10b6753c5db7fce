import os
import ssl
import traceback
from unittest import mock

from muster._config import load_config
from support import Case


class ConfigTest(Case):
    def test_the_file_is_found_as_the_cli_finds_it(self):
        home = self.folder({".muster/client.yaml": "{address: 'localhost:1', token: home}"})
        with mock.patch.dict(os.environ, HOME=str(home), MUSTER_CONFIG="", MUSTER_TOKEN=" "):
            self.assertEqual(load_config().token, "home")
            os.environ["MUSTER_CONFIG"] = str(self.config(address="127.0.0.1:1, [::1]:2", token="named"))
            self.assertEqual(load_config().token, "named")
            self.assertEqual(load_config().addresses, [("127.0.0.1", 1), ("::1", 2)])
            os.environ["MUSTER_TOKEN"] = " mine\n"
            self.assertEqual(load_config().token, "mine")

    def test_only_loopback_and_insecure_go_without_tls(self):
        self.assertIsNone(load_config(self.config(address="localhost:1,127.0.0.2:1,[::1]:1")).tls)
        self.assertIsNone(load_config(self.config(address="broker.example:1", insecure=True)).tls)
        tls = load_config(self.config(address="localhost:1,broker.example:1")).tls
        self.assertEqual((tls.verify_mode, tls.check_hostname), (ssl.CERT_REQUIRED, True))

    def test_a_bad_file_is_refused_without_showing_its_token(self):
        for text, words in [
            ("token: 'hunter2", "should be YAML"),
            ("{address: 'a:1', tokn: hunter2}", "no other keys"),
            ("{address: 'a:1', token: hunter2, insecure: 'false'}", "should be YAML"),
            ("{address: a, token: hunter2}", '"a" is not HOST:PORT'),
            ("{address: 'a:1', token: hunter2, ca: junk}", "no certificate"),
            ('{address: "a:1", token: "hunter2\\nx"}', "characters that no token has"),
        ]:
            with self.subTest(text):
                with self.refused("BadConfig", words) as caught:
                    load_config(self.folder({"client.yaml": text}) / "client.yaml")
                self.assertNotIn("hunter2", "".join(traceback.format_exception(None, caught.exception, None)))
        with self.refused("BadConfig", "start `muster dev`"):
            load_config(self.folder() / "missing.yaml")
