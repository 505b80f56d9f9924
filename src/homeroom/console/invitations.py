"""One-time links, by which people choose their own passwords. Nobody else ever knows one."""

from collections.abc import Iterator
from functools import partial

from django.contrib.auth.tokens import default_token_generator
from django.core.exceptions import ValidationError
from django.urls import reverse

from homeroom.console.models import Account, Entry
from homeroom.console.roles import ROLES
from homeroom.console.site import Site
from homeroom.errors import HomeroomError


def invite(account: Account, origin: str) -> str:
    """A new link. It ends the account's password, its sessions and any earlier link."""
    account.set_unusable_password()
    account.save()
    return origin + reverse("welcome", args=[account.pk, default_token_generator.make_token(account)])


def invite_by_name(name: str, roles: list[str], rooms: list[str], origin: str) -> str:
    """For whoever has a shell on the server. Without `roles`, the account must exist, and keeps its own."""
    if unknown := [role for role in roles if role not in ROLES]:
        raise HomeroomError(f"There is no role {unknown[0]!r}. The roles are {', '.join(ROLES)}.")
    account = Account.objects.filter(username=name.lower()).first() or Account(username=name.lower())
    account.roles, account.rooms, account.is_active = roles or account.roles, rooms or account.rooms, True
    if not account.roles:
        raise HomeroomError(f"There is no account {name!r}. To make it, add --role with one of {', '.join(ROLES)}.")
    if "teacher" in account.roles and not account.rooms:
        raise HomeroomError("A teacher needs --room, the name of their room's folder.")
    try:
        account.clean_fields(exclude=["password", "rooms"])
    except ValidationError:
        raise HomeroomError("An account's name has up to 60 letters, digits and the signs @ . + - _") from None
    Entry.objects.create(who="-", what="account", detail=f"{account.username}: {', '.join(account.roles)}")
    return invite(account, origin)


def at_start(site: Site) -> Iterator[str]:
    """What to print. Until someone can manage the accounts, each start gives a new link."""
    origin = site.address.origin
    if site.is_demo:
        from homeroom.console.demo import welcome

        yield from welcome(site, partial(invite_by_name, origin=origin))
        return
    active = Account.objects.filter(is_active=True)
    if not any("admin" in account.roles and account.has_usable_password() for account in active):
        link = invite_by_name("admin", ["admin", "head", "caretaker"], [], origin)
        yield f"Open this link to choose a password for the account `admin`. It works once, within three days:\n{link}"
