"""Recognises that an account at a model's provider has no credit left, so that retrying is useless.

The HTTP status does not show this: OpenAI answers as for a rate limit, and Anthropic as for a bad request. Agent
programs also pass on little more than the error message. So this module matches the text of that message.
"""

import re
from dataclasses import replace

from harnesses.protocol.job import Cause, Result, Status

SPENT = re.compile(
    r"insufficient_quota|billing_hard_limit_reached|billing hard limit has been reached"
    r"|credit_balance_exhausted|you have no credits remaining|credit balance is too low|insufficient credits"
    r"|quota exceeded\. check your plan and billing|exceeded your current quota, please check your plan and billing"
    r"|workspace is out of credits|you hit your spend cap",
    re.IGNORECASE,
)
# Google uses OpenAI's sentence for limits that pass within a minute or a day.
TEMPORARY_QUOTA = re.compile(r"ai\.google\.dev|googleapis\.com|RESOURCE_EXHAUSTED")
ADVICE = "The account's credit is spent. Add credit, or give the harness another key."


def is_spent(said: str) -> bool:
    return bool(SPENT.search(said)) and not TEMPORARY_QUOTA.search(said)


def refusal(detail: str) -> Result:
    """Returns the result for an agent that is about to retry although the account's credit is spent."""
    return Result(Status.FAILED, Cause.CREDENTIALS_REFUSED, detail)


def reclassified(result: Result) -> Result:
    """Turns a failure for lack of credit into a refusal of credentials, which asks a person at once.

    Any other result is returned unchanged.
    """
    if result.status is not Status.FAILED or result.cause is Cause.SERVICES_FAILED or not is_spent(result.detail):
        return result
    return replace(result, cause=Cause.CREDENTIALS_REFUSED, retry_after=None, detail=f"{ADVICE} {result.detail}")
