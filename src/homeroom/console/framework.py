"""Django's settings. Nothing that uses a model can be imported before `configure`."""

import os
import secrets
from hashlib import sha256

import django
from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError

from homeroom.console.site import Site
from homeroom.errors import HomeroomError
from homeroom.storage import write_file, writing

LANGUAGES = {"en": "en", "zh": "zh-hans"}  # Django's code for each of ours
_VALIDATORS = ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")


def configure(site: Site) -> None:
    """Once in a process."""
    database, secret, address = site.folder / "console.sqlite", site.folder / "secret", site.address
    if not site.campus.is_dir():
        raise HomeroomError(f"{site.campus} is not a folder. Name the campus's folder with --campus.")
    with writing(site.folder):
        site.folder.mkdir(mode=0o700, exist_ok=True)
        if not database.exists():
            os.close(os.open(database, os.O_CREAT | os.O_WRONLY, 0o600))
        if not (secret.exists() and secret.read_bytes()):
            write_file(secret, secrets.token_hex(32).encode())
    own = sha256(b"cookies" + secret.read_bytes()).hexdigest()[:8]  # a browser shares cookies among a host's ports
    settings.configure(
        SITE=site,
        SECRET_KEY=secret.read_text(),
        ALLOWED_HOSTS=address.names,
        ROOT_URLCONF="homeroom.console.urls",
        INSTALLED_APPS=[
            *(f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions", "messages")),
            "homeroom.console",
        ],
        MIDDLEWARE=[
            "homeroom.console.guard.guard",
            "django.middleware.security.SecurityMiddleware",
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.locale.LocaleMiddleware",
            "django.middleware.common.CommonMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django.contrib.auth.middleware.LoginRequiredMiddleware",
            "django.contrib.messages.middleware.MessageMiddleware",
        ],
        DATABASES={
            "default": {
                "ENGINE": "django.db.backends.sqlite3",
                "NAME": database,
                "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": "PRAGMA secure_delete=ON"},
            }
        },
        DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
        AUTH_USER_MODEL="console.Account",
        AUTH_PASSWORD_VALIDATORS=[
            {
                "NAME": f"django.contrib.auth.password_validation.{name}Validator",
                "OPTIONS": {"min_length": 10} if name == "MinimumLength" else {},
            }
            for name in _VALIDATORS
        ],
        LOGIN_URL="login",
        PASSWORD_RESET_TIMEOUT=3 * 86_400,
        SESSION_COOKIE_AGE=12 * 3600,
        SESSION_COOKIE_NAME=f"session-{own}",
        SESSION_COOKIE_SECURE=address.is_secure,
        CSRF_COOKIE_NAME=f"csrf-{own}",
        CSRF_COOKIE_SECURE=address.is_secure,
        CSRF_COOKIE_HTTPONLY=True,
        CSRF_TRUSTED_ORIGINS=[address.origin],
        CSRF_FAILURE_VIEW="homeroom.console.views.errors.expired",
        MESSAGE_STORAGE="django.contrib.messages.storage.session.SessionStorage",
        DATA_UPLOAD_MAX_MEMORY_SIZE=2**17,
        DATA_UPLOAD_MAX_NUMBER_FILES=0,
        LANGUAGE_CODE=LANGUAGES[site.setup().settings.episodes.language],
        LANGUAGES=[(code, code) for code in LANGUAGES.values()],
        LANGUAGE_COOKIE_AGE=365 * 86_400,
        TIME_ZONE=None,  # or Django would set the whole process's
        LOGGING_CONFIG=None,
    )
    django.setup()


def migrate() -> None:
    try:
        call_command("migrate", verbosity=0, skip_checks=True)
    except DatabaseError as error:
        path = settings.DATABASES["default"]["NAME"]
        raise HomeroomError(f"Cannot use {path}: {error}. Check the disk, or restore it from a backup.") from None
