"""What an iteration's receipt says. Exported receipts are kept for ever: add keys, and never change one's meaning."""

from typing import Any

from loops.budgets import Budget, dollars
from loops.models import Iteration
from loops.settle import decision
from loops.text import clip
from receipts import events
from receipts.canonical import digest


def facts_of(iteration: Iteration, facts: decision.Facts, budget: Budget) -> dict[str, Any]:
    goal, artifact = iteration.goal, iteration.artifact
    not_run = [{"name": check.name, "status": "not_run", "command": check.run} for check in iteration.definition.checks]
    return {
        "loop": {"name": goal.loop.name, "revision": iteration.loop_revision.number},
        "trigger": None,
        "goal": {
            "id": goal.id,
            "revision": iteration.goal_revision.number,
            "digest": digest(iteration.goal_revision.text),
        },
        "iteration": {"id": iteration.id, "number": iteration.number},
        "execution": _execution(iteration),
        "base": goal.base or None,
        "artifact": artifact and {"base": artifact.base, "commit": artifact.commit, "tree": artifact.tree},
        "checks": iteration.checks or not_run,
        "rails": iteration.rails,
        "evidence": decision.evidence(facts),
        "flags": decision.flags(facts),
        "usage": _usage(iteration),
        "remaining": {
            "iterations": budget.iterations_left,
            "seconds": round(budget.seconds_left, 1),
            "cost": None,
            "tokens": None,
        },
        "events": events.summary(iteration.id),
        "decision": iteration.decision,
        "reason": iteration.reason,
        "detail": iteration.detail,
    }


def _execution(iteration: Iteration) -> dict[str, Any] | None:
    agent = iteration.agent
    if agent.result is None:
        return None
    return {
        "id": agent.id,
        "harness": agent.harness.name,
        "status": agent.status,
        "cause": agent.result.cause or None,
        "claim": clip(agent.result.message, 2000),
        "sandbox": "none",
        "reconciled": False,
    }


def _usage(iteration: Iteration) -> dict[str, Any]:
    agent, seconds = iteration.agent, round(iteration.seconds, 1)
    if iteration.redoes or agent.result is None:
        # No agent ran in this iteration, which is the one way to know that it cost nothing.
        return {"tokens": 0, "cost": dollars(0), "cost_source": "reported", "seconds": seconds}
    return {"tokens": agent.tokens, "cost": dollars(agent.cost), "cost_source": agent.cost_source, "seconds": seconds}
