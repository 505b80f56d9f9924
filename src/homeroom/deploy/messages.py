"""All that passes between the coordinator and an edge."""

import hmac
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol

import numpy as np
from pydantic import Field

from homeroom import experts
from homeroom.campus.settings import PrivacySettings, TrainingSettings
from homeroom.deploy.kit import Kit, site
from homeroom.errors import HomeroomError
from homeroom.federation.methods import METHODS
from homeroom.federation.public import Public
from homeroom.federation.recipe import Recipe
from homeroom.runs import archive
from homeroom.runs.run import Shared

Token = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
Epsilon = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Code = Literal[
    "release",
    "unprotected",
    "unsupported",
    "extension",
    "cap",
    "epsilon",
    "unit",
    "spent",
    "roster",
    "keys",
    "repeated",
    "state",
    "failed",
]

# An edge sends only these codes, since the text of an error can hold rows.
REFUSALS: dict[Code, str] = {
    "release": "the room and the coordinator run releases that share the budget differently; upgrade the older",
    "unprotected": "the plan has no privacy, or allows for fewer colluding rooms than the room does",
    "unsupported": "the plan's method cannot be deployed",
    "extension": "the plan names an extension that the room's kit does not",
    "cap": "the plan is above the room's yearly cap",
    "epsilon": "the plan's ε or δ is above the room's own",
    "unit": "the room's files tell people apart where the schema does not; export it there, and provision again",
    "spent": "the run has spent its budget",
    "roster": "the roster is too small, or lacks the room",
    "keys": "the roster holds keys that the room's kit does not; copy the latest kit to it",
    "repeated": "the room has answered this nonce before",
    "state": "the shared model does not fit the room's schema, or is out of bounds",
    "failed": "the room hit an error, which its own output shows",
}


@dataclass(frozen=True)
class Terms:
    """What the coordinator proposes. It holds no noise level: each edge works that out."""

    run: Token
    rooms: tuple[str, ...]  # in the order of the public weights
    training: TrainingSettings
    privacy: PrivacySettings | None
    plan: str = ""  # `Recipe.digest`


@dataclass(frozen=True)
class Request:
    """With `public`, asks for a release. With `shared`, hands over the model. With neither, offers the terms."""

    terms: Terms
    nonce: Token  # fresh for every attempt at every step
    roster: dict[str, str]  # the rooms that take part, and their keys
    release: str = ""
    public: Public | None = None
    shared: Shared | None = None


@dataclass(frozen=True)
class Reply:
    """Without a nonce, it says only that the edge is alive."""

    session: Token  # changes whenever requests may have been lost
    epsilon: Epsilon  # spent in the last 365 days
    cap: Epsilon
    nonce: Token | None = None
    refusal: Code | None = None
    words: np.ndarray | None = None
    format: int | None = None  # of the runs that it can store


class Link(Protocol):
    """Carries bytes between sites. It may lose or delay them, and is not trusted to say who sent them."""

    session: str

    def send(self, site: str, content: bytes) -> None: ...

    def receive(self, timeout: float) -> tuple[str, bytes] | None: ...


class Post:
    """Messages over a link, each signed with a key that only its sender and its receiver have."""

    def __init__(self, kit: Kit, link: Link) -> None:
        self._kit = kit
        self._link = link
        self._names = {site(name): name for name in kit.card.charter.parties}
        self._allowed = allowed_names(kit)

    def send(self, name: str, body: bytes) -> None:
        self._link.send(site(name), self._signature(name, self._kit.card.name, body) + body)

    def receive[T](self, kind: type[T], timeout: float) -> tuple[str, T, bytes] | None:
        """The sender, the message and its bytes. None if nothing came, or nothing genuine and well formed."""
        sender, content = self._link.receive(timeout) or ("", b"")
        name, signature, body = self._names.get(sender), content[:32], content[32:]
        if name is None or not hmac.compare_digest(signature, self._signature(name, name, body)):
            return None
        try:
            return name, archive.from_bytes(body, kind, allowed=self._allowed), body
        except ValueError:
            return None

    def _signature(self, other: str, sender: str, body: bytes) -> bytes:
        key = self._kit.keyring.shared(self._kit.card.charter.parties[other], b"post " + sender.encode())
        return hmac.digest(key, body, "sha256")


def names_in(training: TrainingSettings) -> set[str]:
    return {training.method, training.network, *training.experts}


def allowed_names(kit: Kit) -> set[str]:
    """Those that are built in, and the extensions that the kit names. No other code runs at the coordinator's word."""
    return {*experts.EXPERTS, *METHODS, *names_in(TrainingSettings()), *names_in(kit.card.charter.settings.training)}


def deployable(training: TrainingSettings, privacy: PrivacySettings) -> Recipe:
    recipe = experts.recipe_for(training, privacy)
    if not recipe.one_point or not recipe.method.shares or not any(turn.expert for turn in recipe.turns.values()):
        raise HomeroomError(
            "A deployment runs p-admm, admm, fedavg, fedavgm or ditto on the star, with one local step and an "
            "expert that can be shared privately. Change [training], or use `homeroom train`."
        )
    return recipe
