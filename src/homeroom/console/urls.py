"""Every page, and who may open it. The navigation lists those of the menu in this order."""

from homeroom.console.views import (
    accounts,
    assets,
    district,
    episode,
    episodes,
    errors,
    privacy,
    rights,
    room,
    sessions,
    settings,
    today,
)
from homeroom.console.visit import MENU, route

MENU["today"] = ("overview",)  # its address leads anyone else to their own first page
urlpatterns = [
    route("", today.today, "today", "signed in"),
    route("rooms/<str:name>", room.room, "room", ("overview",)),
    route("rooms/<str:name>/plot.svg", room.plot, "room-plot", ("overview",)),
    route("episodes", episodes.episodes, "episodes", ("overview",), menu=True),
    route("episodes.csv", episodes.export, "episodes-export", ("overview",)),
    route("episodes/<str:name>", episode.episode, "episode", ("overview",)),
    route("episodes/<str:name>/plot.svg", episode.plot, "episode-plot", ("overview",)),
    route("district", district.district, "district", ("district",), menu=district.is_offered()),
    route("privacy", privacy.privacy, "privacy", ("privacy",), menu=True),
    route("privacy/consent", privacy.consent, "privacy-consent", ("privacy",)),
    route("privacy/log", privacy.log, "privacy-log", ("privacy",)),
    route("privacy/pupil", rights.pupil, "privacy-pupil", ("privacy",)),
    route("privacy/assessment", rights.assessment, "privacy-assessment", ("privacy",)),
    route("privacy/work/<str:name>", rights.work, "privacy-work", ("privacy",)),
    route("settings", settings.settings, "settings", ("levels", "routes", "holidays"), menu=True),
    route("accounts", accounts.accounts, "accounts", ("accounts",), menu=True),
    route("accounts/<int:number>", accounts.account, "accounts-one", ("accounts",)),
    route("login", sessions.login, "login", "public"),
    route("logout", sessions.logout, "logout", "signed in"),
    route("welcome/<int:number>/<str:token>", sessions.welcome, "welcome", "public"),
    route("password", sessions.password, "password", "signed in"),
    route("language", assets.language, "language", "public"),
    route("console.css", assets.style, "style", "public"),
    route("console.js", assets.script, "script", "public"),
]
handler400, handler403, handler404, handler500 = errors.bad, errors.denied, errors.missing, errors.failed
