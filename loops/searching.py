"""Finds goals and receipts by what a person types. Every word must match."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from loops.errors import Invalid
from loops.models import Artifact, Goal, GoalRevision, Iteration
from receipts.canonical import stable
from receipts.models import Receipt

MAX_LENGTH, MOST_WORDS = 200, 20
DECISIONS = ("complete", "continue", "retry", "escalate", "stop")
# The other kinds of receipt, which are chosen in the same way as a decision.
KINDS = ("answer", "autonomy")


def _words(query: str) -> list[str]:
    if len(query) > MAX_LENGTH or len(words := query.split()) > MOST_WORDS:
        raise Invalid(f"A search has at most {MOST_WORDS} words and {MAX_LENGTH} characters.")
    return words


def goals(among: QuerySet[Goal], query: str) -> QuerySet[Goal]:
    """By their text, their reason, their loop, or the start of their id or of a commit."""
    for word in _words(query):
        texts = GoalRevision.objects.filter(goal=OuterRef("pk"), number=OuterRef("revision"), text__icontains=word)
        commits = Artifact.objects.filter(goal=OuterRef("pk"), commit__startswith=word.lower())
        named = Q(id__startswith=word.lower()) | Q(detail__icontains=word) | Q(loop__name__iexact=word)
        among = among.filter(named | Exists(texts) | (Exists(commits) if len(word) >= 7 else Q()))
    return among


def receipts(query: str = "", loop: str = "", decision: str = "") -> QuerySet[Receipt]:
    """By anything in their JSON. Newest first."""
    found = Receipt.objects.order_by("-created_at", "-position")
    if loop:
        found = found.filter(chain=loop)
    if decision in KINDS:
        found = found.filter(kind=decision)
    elif decision in DECISIONS:
        decided = Iteration.objects.filter(pk=OuterRef("subject"), decision=decision)
        found = found.filter(Exists(decided), kind="iteration")
    elif decision:
        raise Invalid(f"The decision must be one of: {', '.join(DECISIONS + KINDS)}.")
    for word in _words(query):
        found = found.filter(text__icontains=stable(word)[1:-1])
    return found
