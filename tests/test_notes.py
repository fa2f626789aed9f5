import json

import pytest

from karush.comparisons.notes import TOPICS
from karush.comparisons.notes.run import claims

CLAIMS = [pytest.param(claim, id=f"{topic}-{k}") for topic in TOPICS for k, claim in enumerate(claims(topic))]


@pytest.mark.parametrize("claim", CLAIMS)
def test_true_claims_pass_and_false_ones_are_refuted(claim):
    finding = claim.check(0)
    assert finding.verdict == ("passed" if claim.holds else "refuted"), f"{claim.text}\n{finding}"


def test_the_command_runs_a_topic(karush):
    status, out, _ = karush("derivations", "LARS", "--json")
    assert status == 0
    assert {check["topic"] for check in json.loads(out)["checks"]} == {"lars"}
    assert karush("derivations", "astrology")[0] == 2
