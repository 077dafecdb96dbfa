import csv
import io

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.tower import FIX

pytestmark = pytest.mark.portable

USAGE = """echo '{"looptower": "usage", "input_tokens": 7, "cost": 0.25}'"""
FORMULA = '=HYPERLINK("a","é")'


def test_spend_and_metrics_keep_unknown_apart_from_zero_and_text_as_text(tower):
    tower.run(USAGE, FIX, text=FORMULA)
    api = tower.api("viewer")

    def rows(query=""):
        return list(csv.DictReader(io.StringIO(api.get(f"/api/spend.csv{query}").getvalue().decode("utf-8-sig"))))

    assert [(row["title"], row["tokens"], row["cost"], row["cost_source"]) for row in rows("?loop=fix")] == [
        (f"'{FORMULA}", "7", "0.25", "reported"),
        (f"'{FORMULA}", "", "", "unknown"),
    ]
    assert rows("?since=2999-01-01") == rows("?loop=other") == []

    families = text_string_to_metric_families(api.get("/api/metrics").text)
    samples = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert samples[("looptower_goals", "fix", "awaiting_approval")] == 1
    assert samples[("looptower_runs_total", "unknown", "scripted-fix", "fix")] == 1
    assert [value for key, value in samples.items() if key[0] == "looptower_cost_dollars_total"] == [0.25]
