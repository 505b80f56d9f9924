"""The console's own database. All that is about a room lies in that room's folder instead."""

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models
from django.utils import timezone

from homeroom.console.roles import ROLES, Viewer


class Accounts(BaseUserManager):
    def get_by_natural_key(self, username: str) -> Account:
        """A phone's keyboard capitalises a name."""
        return self.get(username=username.lower())


class Account(AbstractBaseUser):
    username = models.CharField(max_length=60, unique=True, validators=[UnicodeUsernameValidator()])
    roles = models.JSONField(default=list)
    rooms = models.JSONField(default=list)
    is_active = models.BooleanField(default=True)

    objects = Accounts()
    USERNAME_FIELD = "username"

    @property
    def viewer(self) -> Viewer:
        return Viewer(self.username, tuple(role for role in self.roles if role in ROLES), tuple(self.rooms))


class Entry(models.Model):
    """A line of the log. It spells no pupil's id, so it can outlast an erasure."""

    time = models.DateTimeField(default=timezone.now, db_index=True)
    who = models.CharField(max_length=60)
    what = models.CharField(max_length=20)  # a key among the phrases of `[logged]`
    pupil = models.CharField(max_length=71, blank=True, db_index=True)  # the digest of their id
    detail = models.TextField(blank=True)


class Attempt(models.Model):
    """A login that has not succeeded."""

    time = models.DateTimeField(default=timezone.now, db_index=True)
    name = models.CharField(max_length=64)  # a digest, since people type passwords there
    client = models.CharField(max_length=45)


class Outcome(models.Model):
    """How a background job last went."""

    job = models.CharField(max_length=20, primary_key=True)
    worked = models.DateTimeField(null=True)
    fault = models.TextField(blank=True)  # empty once it has worked again
