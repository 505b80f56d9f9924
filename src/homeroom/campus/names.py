"""How names are compared, and what a column's name says about its role."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

CARRIED = ("band", "watch", "phone", "tablet")  # the usual tasks whose devices are pupils'
USUAL_TASKS = ("iot", *CARRIED)  # names that tell nothing, and so are public even if one room alone has them

_PUPIL = (
    "(pupil|student|stu|learner|child|kid|person|user|participant|respondent|wearer|patient|player|athlete"
    "|sch(ü|ue)ler(in)?|[ée]l[èe]ve|alumn[oa]|estudiante|alun[oa]|studente|leerling|elev"
    "|学生|學生|学员|用户|人员|受试者|生徒|학생)"
)
_ENROLMENT = "subject|owner|member|admission|candidate|enroll?ment|registration|matrikel|matriculation"
_DEVICE = "(device|host|serial|mac|设备|终端|手环|传感器|小区)"
_NUMBER = "(id|uuid|no|nr|num|nummer|number|code|key|ref|reference|编号|编码|号|號|番号|标识)"
# A zone in the name of a column of times, as an offset from UTC or by its place.
ZONE = re.compile(
    r"(?i)(?:(?:(?<![a-z])|(?<=time)|(?<=stamp))(?:utc|gmt)|(?<=\()z(?=\))|(?<=[( ])(?=[-+−]\d\d:?\d\d))"
    r"(?: ?(?P<sign>[-+−])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?(?![a-z])"
    r"|(?P<place>\b(?:africa|america|asia|atlantic|australia|europe|indian|pacific)/[\w/-]+)"
)

# Each role's patterns, best first, for a name's words written together.
_ROLES = {
    "time": [
        "(local|unix|epoch)?(time|timestamp|datetime|dateandtime)(utc|local|ms|s)?|utc(time|timestamp|datetime)"
        "|时间戳?|日期时间",
        "date|日期|last(changed|updated|seen|reported)|(采集|记录|上报|测量|采样)时间",
    ],
    "person": [
        f"({_PUPIL}|{_ENROLMENT}){_NUMBER}|id({_PUPIL}|subject)|(学生)?学号|學號|学籍号",
        f"(?!stu$|elev$){_PUPIL}|owner|candidate",
        f"{_PUPIL}(name|email|名)|fullname|(学生)?姓名|身份证号?码?",
    ],
    "device": [
        "(device|sensor|entity|band|wristband|watch|tablet|phone|cell|node|tracker)(id|uuid|serial|mac)"
        f"|{_DEVICE}{_NUMBER}",
        "(device|host|sensor)name|device|host|serial|mac(addr|address)?|imei|deveui|wristband|设备(名称)?|序列号",
    ],
}
_THING = (
    "app|application|activity|area|assessment|batch|building|campus|class|classroom|course|entry|event|file|floor"
    "|friendly|game|group|item|lesson|location|log|message|model|module|problem|question|quiz|reading|record|room|row"
    "|run|sample|school|session|site|skill|task|teacher|test|topic|workout|exercise|zone"
)
# The kinds of other ids, by how surely each tells people apart. These are for a name's words with spaces between them,
# so that `humid` and `valid` are not ids.
PERSONAL, NAMED, SEATED, BARE, UNKNOWN, IMPERSONAL = range(6)
_IDS = {
    IMPERSONAL: rf"({_THING}) ?(id|uuid|guid|name|no|num|number)|id ({_THING})|(class)?room|(教室|房间)(编号|号|名称)?"
    r"|row|index|idx|index level \d+|unnamed \d+|no|nr|seq|序号|行号",
    PERSONAL: r"(.* )?(e ?mail|(tele)?phone (number|no)|imsi)|(tele)?phone|[spu]id|upn|uln|login|account|card|badge"
    r"|(card|badge|rfid|nfc) ?(id|uid|no|num|number)|rfid|.*([卡账帐工]号|手机号码?|电话|邮箱)",
    NAMED: r"(first|last|nick|given|family|sur|vor|nach) ?name|nom|pr é nom|nombre|.*(姓名|名字)",
    SEATED: r"(seat|roll|desk) ?(id|no|nr|num|number)|座位?号",
    BARE: r"id|uuid|guid|name|编号|名称",
    UNKNOWN: r"(.* )?(id|uuid|guid|name|address)|id .*|ip|.*(编号|序号|标识|名称|地址)",
}


@lru_cache(maxsize=8192)
def key(name: str) -> str:
    """What two spellings of one name share: letter case, width and spacing do not count."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def words(name: str) -> list[str]:
    """The words of a name, in lower case: `heartRate (bpm)` has heart, rate and bpm."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[a-z0-9]+|[^\W_a-z0-9]+|%", spaced.casefold())


@lru_cache(maxsize=8192)
def usual_role(name: str) -> tuple[str | None, int]:
    """`time`, `person` or `device` and a rank that is lower for a surer name; `id` and its kind; or None."""
    bare = words(ZONE.sub("", re.sub(r"(?<=.)[(\[（].*", "", name)))
    for role, patterns in _ROLES.items():
        for rank, pattern in enumerate(patterns):
            if re.fullmatch(pattern, "".join(bare)):
                return role, rank
    if name.strip() in ("#", "№"):
        return "id", IMPERSONAL
    kinds = [kind for kind, pattern in _IDS.items() if re.fullmatch(pattern, " ".join(bare))]
    return ("id", kinds[0]) if kinds else (None, 0)


def is_entity(name: str) -> bool:
    """Whether a name is one of Home Assistant's, which people make up, and often from a pupil's."""
    return bool(re.fullmatch(r"[a-z_]+\.\w*[a-z]\w*", name))


def is_thing(name: str) -> bool:
    return bool(re.fullmatch(_THING, " ".join(words(name))))


def is_personal(name: str) -> bool:
    """Whether a column of this name is sure to hold people's ids or names."""
    role, kind = usual_role(name)
    return role == "person" or (role == "id" and kind in (PERSONAL, NAMED))


def named_for(role: str, names: Iterable[str]) -> list[str]:
    """Those of `names` that usually have this role, best first."""
    return sorted((name for name in names if usual_role(name)[0] == role), key=lambda n: (usual_role(n), key(n)))


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the nearest choice; empty if none is near."""
    spelt = {key(choice): choice for choice in choices}
    return "".join(f" Did you mean {spelt[near]!r}?" for near in difflib.get_close_matches(key(name), spelt, n=1))


def listing(names: Iterable[str]) -> str:
    """A few names, for a message."""
    names = list(names)
    return ", ".join(map(repr, names[:8])) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
