"""Every page, and who may open it. The navigation lists those of the menu in this order."""

from django.conf import settings

from homeroom.console.views import assets, district, errors, sessions, today
from homeroom.console.visit import MENU, route

MENU["today"] = ("overview",)  # its address leads anyone else to their own first page
urlpatterns = [
    route("", today.today, "today", "signed in"),
    route("rooms/<str:name>", today.today, "room", ("overview",)),
    route("episodes", today.today, "episodes", ("overview",), menu=True),
    route("episodes/<str:name>", today.today, "episode", ("overview",)),
    route("district", district.district, "district", ("district",), menu=bool(settings.SITE.coordinator)),
    route("login", sessions.login, "login", "public"),
    route("logout", sessions.logout, "logout", "signed in"),
    route("welcome/<int:number>/<str:token>", sessions.welcome, "welcome", "public"),
    route("password", sessions.password, "password", "signed in"),
    route("language", assets.language, "language", "public"),
    route("console.css", assets.style, "style", "public"),
    route("console.js", assets.script, "script", "public"),
]
handler400, handler403, handler404, handler500 = errors.bad, errors.denied, errors.missing, errors.failed
