"""What a person may do. A viewer reads, an operator also runs goals, and an admin also changes what runs."""

from dataclasses import dataclass
from enum import IntEnum

from django.contrib.auth.models import Group, User
from django.db import transaction

from loops.errors import Forbidden, Invalid


class Role(IntEnum):
    VIEWER, OPERATOR, ADMIN = 1, 2, 3

    def __str__(self) -> str:
        return self.name.lower()

    @classmethod
    def named(cls, name: str) -> "Role":
        if name.strip().upper() not in cls.__members__:
            raise Invalid("The role must be viewer, operator or admin.")
        return cls[name.strip().upper()]


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role

    def require(self, role: Role) -> None:
        if self.role < role:
            raise Forbidden(f"This needs the {role} role, and you have the {self.role} role.")


def role_of(user: User) -> Role:
    """An admin is a Django superuser, an operator is in the group `operator`, and any other user is a viewer."""
    if user.is_superuser:
        return Role.ADMIN
    return Role.OPERATOR if any(group.name == str(Role.OPERATOR) for group in user.groups.all()) else Role.VIEWER


@transaction.atomic
def give(user: User, role: Role) -> None:
    """Stores the role. The rules and the record of a change are in `looptower.accounts.people`, its only caller."""
    user.is_staff = user.is_superuser = role is Role.ADMIN
    user.save(update_fields=["is_staff", "is_superuser"])
    user.groups.set([Group.objects.get_or_create(name=str(role))[0]])
