"""Sums over each day's settled iterations, so that budgets and pages need not read every iteration."""

from django.db import models

from harnesses.models import Harness
from loops.models.loop import Loop


class Booked(models.Model):
    """The amounts charged to budgets for the iterations that a loop began on one day, in UTC."""

    loop = models.ForeignKey(Loop, models.PROTECT, related_name="+")
    day = models.DateField(db_index=True)
    iterations = models.PositiveBigIntegerField(default=0)
    seconds = models.FloatField(default=0)
    tokens = models.PositiveBigIntegerField(default=0)
    cost = models.PositiveBigIntegerField(default=0)
    assumed_tokens = models.PositiveBigIntegerField(default=0)
    assumed_cost = models.PositiveBigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["loop", "day"], name="one_booking_per_day")]

    def __str__(self) -> str:
        return f"{self.loop_id} on {self.day}"


class Spent(models.Model):
    """What a loop's runs on one harness cost on one day, in micro-dollars, by the source of each figure.

    A run belongs to the day on which its iteration was claimed.
    """

    loop = models.ForeignKey(Loop, models.PROTECT, related_name="+")
    harness = models.ForeignKey(Harness, models.PROTECT, related_name="+")
    day = models.DateField(db_index=True)
    reported = models.PositiveBigIntegerField(default=0)
    estimated = models.PositiveBigIntegerField(default=0)
    flat = models.PositiveBigIntegerField(default=0)
    # The number of runs with no price, and the number of all runs.
    unknown = models.PositiveBigIntegerField(default=0)
    runs = models.PositiveBigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["loop", "harness", "day"], name="one_spending_per_day")]

    def __str__(self) -> str:
        return f"{self.loop_id} with {self.harness_id} on {self.day}"
