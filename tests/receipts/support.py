from pathlib import Path

from receipts import chain

# Written once, under this root key. Never write them again: they stand for exports that people have kept.
GOLDEN = Path(__file__).parent / "golden"
GOLDEN_ROOT_KEY = "golden"


def add(name="fix", count=1, **facts):
    """Stores receipts with made-up facts."""
    made = []
    for _ in range(count):
        subject = f"{name}-{chain.of_goal(name).count()}"
        made.append(chain.append(name, kind="iteration", subject=subject, goal=name, facts=facts))
    return made
