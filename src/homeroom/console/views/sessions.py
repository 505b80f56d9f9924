"""Signing in and out, and choosing a password."""

from datetime import timedelta
from hashlib import sha256

from django.contrib import auth
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm
from django.contrib.auth.tokens import default_token_generator
from django.contrib.sessions.backends.db import SessionStore
from django.db import transaction
from django.http import HttpResponse, HttpResponseRedirect
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme

from homeroom.console.models import Account, Attempt, Entry
from homeroom.console.visit import Visit, link

_WINDOW = timedelta(minutes=15)
# Failures in the window. The first is low, and the others are higher so that one client cannot lock a nurse out.
_OF_BOTH, _OF_CLIENT, _OF_NAME = 5, 30, 50


def login(visit: Visit) -> HttpResponse:
    form = AuthenticationForm(visit.request, visit.request.POST if visit.is_post else None)
    if not visit.is_post:
        return visit.render("login.html", error=None, name="")
    name = visit.request.POST.get("username", "")
    if not _may_try(visit, name):
        return visit.render("login.html", status=429, error="login.locked", name=name)
    if not form.is_valid():
        return visit.render("login.html", status=401, error="login.wrong", name=name)
    Attempt.objects.filter(**_attempt(visit, name)).delete()
    SessionStore.clear_expired()
    return _enter(visit, form.get_user())


def logout(visit: Visit) -> HttpResponse:
    if visit.is_post:
        auth.logout(visit.request)
    return HttpResponseRedirect(link("login"))


def welcome(visit: Visit, number: int, token: str) -> HttpResponse:
    """A link works until the password is set. A demo's needs none, since its pupils are made up."""
    account = Account.objects.filter(pk=number, is_active=True).first()
    if not default_token_generator.check_token(account, token):
        return visit.render("error.html", status=410, why="used")
    form = SetPasswordForm(account, visit.request.POST if visit.is_post else None)
    if visit.site.is_demo or form.is_valid():
        return _enter(visit, account if visit.site.is_demo else form.save())
    return visit.render("password.html", form=form, name=account.username)


def password(visit: Visit) -> HttpResponse:
    form = PasswordChangeForm(visit.request.user, visit.request.POST if visit.is_post else None)
    if visit.is_post and not _may_try(visit, visit.viewer.name):
        return visit.render("error.html", status=429, why="locked")
    if visit.is_post and "old_password" not in form.errors:
        Attempt.objects.filter(**_attempt(visit, visit.viewer.name)).delete()
    if form.is_valid():
        auth.update_session_auth_hash(visit.request, form.save())
        return visit.done(link("today"), "login.changed")
    return visit.render("password.html", form=form, name=visit.viewer.name)


def _enter(visit: Visit, account: Account) -> HttpResponse:
    auth.login(visit.request, account)
    Entry.objects.create(who=account.username, what="login", detail=visit.request.META["REMOTE_ADDR"])
    wanted = visit.request.GET.get("next", "")
    is_ours = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None)
    return HttpResponseRedirect(wanted if is_ours else link("today"))


def _attempt(visit: Visit, name: str) -> dict[str, str]:
    spelt = Account.normalize_username(name.strip()).lower().encode(errors="replace")
    return {"name": sha256(spelt).hexdigest(), "client": visit.request.META["REMOTE_ADDR"]}


@transaction.atomic
def _may_try(visit: Visit, name: str) -> bool:
    """An attempt counts before its password is checked, so that many at once gain nothing."""
    Attempt.objects.filter(time__lt=timezone.now() - _WINDOW).delete()
    attempt = _attempt(visit, name)
    limits = (attempt, _OF_BOTH), ({"client": attempt["client"]}, _OF_CLIENT), ({"name": attempt["name"]}, _OF_NAME)
    if any(Attempt.objects.filter(**which).count() >= most for which, most in limits):
        return False
    Attempt.objects.create(**attempt)
    return True
