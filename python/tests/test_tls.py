"""These need brokers that `muster setup` has configured, and another site's authority in OTHER_CA."""

import os

import muster
from support import Case, settings


class TLSTest(Case):
    def test_the_brokers_are_trusted_by_their_authority(self):
        self.assertEqual(muster.Client().apply([{"kind": "Queue", "name": "secure"}])[0]["change"], "Created")

    def test_another_authority_does_not_vouch_for_them(self):
        client = muster.Client(self.config(**settings() | {"ca": os.environ["OTHER_CA"]}))
        with self.refused("Unreachable", "certificate verify failed"):
            client.job("any")
