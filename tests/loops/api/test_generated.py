"""schemathesis makes requests from the API's own schema. Names and ids are of real things about half of the time."""

import json
from urllib.parse import urlencode

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from looptower.api import api
from tests.support.tower import FIX

pytestmark = [pytest.mark.slow, pytest.mark.thorough]


def test_no_request_gets_a_server_error(tower):
    goal = tower.run(FIX)
    client, receipt = tower.api(), tower.receipts(goal)[0]
    real = {"loops": "fix", "goals": goal.id, "iterations": receipt["iteration"]["id"], "receipts": receipt["id"]}
    real |= {"inbox": tower.item(goal).pk, "harnesses": "other", "users": tower.user("viewer").username}
    schema = schemathesis.openapi.from_dict(json.loads(json.dumps(api.get_openapi_schema())))
    statuses, own_token = set(), client.get("/api/tokens").json()["items"][0]["id"]

    for operation in (each.ok() for each in schema.get_all_operations()):

        @settings(max_examples=30, suppress_health_check=list(HealthCheck))
        @given(st.one_of(*(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)), st.booleans())
        def send(case, is_real):
            if is_real and case.path_parameters and (known := real.get(case.path.split("/")[2])):
                case.path_parameters = dict.fromkeys(case.path_parameters, known)
            if (case.method, case.formatted_path) == ("DELETE", f"/api/tokens/{own_token}"):
                return
            sent = case.as_transport_kwargs(base_url="http://testserver")
            body = json.dumps(sent["json"]) if "json" in sent else ""
            headers = {name: value for name, value in sent["headers"].items() if name.lower() == "idempotency-key"}
            query = {name: "" if value is None else value for name, value in (sent["params"] or {}).items()}
            path = f"{case.formatted_path}?{urlencode(query, doseq=True, errors='replace')}"
            response = client.generic(case.method, path, body, "application/json", headers=headers)
            assert response.status_code < 500 and response.status_code != 401, response
            response.getvalue()
            statuses.add(response.status_code)

        send()
    assert statuses >= {200, 202, 404, 422}
