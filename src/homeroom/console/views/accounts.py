"""Who may sign in, and in which roles."""

from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from homeroom.console.invitations import invite
from homeroom.console.models import Account
from homeroom.console.roles import ROLES
from homeroom.console.visit import Visit, link


class AccountForm(forms.ModelForm):
    roles = forms.MultipleChoiceField(widget=forms.CheckboxSelectMultiple)
    rooms = forms.MultipleChoiceField(widget=forms.CheckboxSelectMultiple, required=False)

    class Meta:
        model, fields = Account, ("username", "roles", "rooms")

    def __init__(self, visit: Visit, account: Account | None) -> None:
        super().__init__(visit.request.POST if visit.request.POST.get("do") == "save" else None, instance=account)
        say = self._say = visit.say
        self.fields["username"].disabled = account is not None  # the log and the notes know it by its name
        self.fields["roles"].choices = [(role, say.plain(f"role.{role}_sees")) for role in ROLES]
        self.fields["rooms"].choices = [(name, name) for name in sorted({*visit.school.rooms, *self.instance.rooms})]

    def clean_username(self) -> str:
        name = Account.normalize_username(self.cleaned_data["username"]).lower()
        if Account.objects.filter(username=name).exclude(pk=self.instance.pk).exists():
            raise forms.ValidationError(self._say.plain("accounts.taken"))
        return name

    def clean(self) -> dict[str, Any]:
        given = super().clean()
        if "teacher" not in given.get("roles", ()):
            given["rooms"] = []
        elif not given.get("rooms"):
            self.add_error("rooms", self._say.plain("accounts.roomless"))
        return given


def accounts(visit: Visit) -> HttpResponse:
    form = AccountForm(visit, None)
    if form.is_valid():
        return _invited(visit, _logged(visit, form.save(commit=False)))
    listed = Account.objects.order_by("-is_active", "username")
    return visit.render("accounts.html", status=400 if visit.is_post else 200, form=form, accounts=listed)


@transaction.atomic
def account(visit: Visit, number: int) -> HttpResponse:
    """Nobody can lock themselves out, so someone can always manage the accounts."""
    one, deed = get_object_or_404(Account, pk=number), visit.request.POST.get("do")
    form, is_own = AccountForm(visit, one), one.username == visit.viewer.name
    if deed == "invite" and not is_own:
        one.is_active = True
        return _invited(visit, _logged(visit, one))
    if deed == "close" and not is_own:
        one.is_active = False
        one.set_unusable_password()
        one.save()
        visit.log("closed", one.username)
        return visit.done(link("accounts"), "accounts.closed", name=one.username)
    if form.is_valid() and is_own and "admin" not in form.cleaned_data["roles"]:
        form.add_error("roles", visit.say.plain("accounts.own"))
    if form.is_valid():
        _logged(visit, form.save())
        return visit.done(link("accounts"), "settings.saved")
    return visit.render("account.html", status=400 if visit.is_post else 200, form=form, account=one, is_own=is_own)


def _logged(visit: Visit, account: Account) -> Account:
    visit.log("account", f"{account.username}: {', '.join([*account.roles, *account.rooms])}")
    return account


def _invited(visit: Visit, account: Account) -> HttpResponse:
    visit.log("invited", account.username)
    return visit.render("invited.html", name=account.username, address=invite(account, visit.site.address.origin))
