"""How names are compared, and what a column's name says about its role."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_PUPIL = "(pupil|student|stu|learner|child|person|user|participant|wearer|学生|学员|用户|人员)"
_DEVICE = "(device|host|serial|mac|设备|终端|手环|传感器|小区)"
_NUMBER = "(id|uuid|no|num|number|code|key|编号|编码|号|标识)"

# Each role's patterns, best first, for a name's words written together.
_ROLES = {
    "time": [
        "(utc|local|unix|epoch)?(time|timestamp|datetime|dateandtime)(utc|local|ms|s)?|时间戳?|日期时间",
        "date|日期|last(changed|updated|seen|reported)|(采集|记录|上报|测量|采样)时间",
    ],
    "person": [
        f"{_PUPIL}{_NUMBER}|id{_PUPIL}|(学生)?学号|学籍号",
        f"(?!stu$){_PUPIL}",
        f"{_PUPIL}(name|email|名)|fullname|(学生)?姓名|身份证号?码?",
    ],
    "device": [
        f"(device|sensor|entity|band|wristband|watch|tablet|phone|cell|node)(id|uuid|serial)|{_DEVICE}{_NUMBER}",
        "(device|host|sensor)name|device|host|serial|mac(address)?|imei|deveui|设备(名称)?|序列号",
    ],
}
# For a name's words with spaces between them, so that `humid` and `valid` are not ids.
_ID = re.compile(
    r"(.* )?(id|uuid|guid|name|surname|e ?mail|(tele)?phone (number|no)|address|imsi)|id .*|(first|last|nick)name"
    r"|row|index|unnamed \d+|ip|(tele)?phone|(class)?room|(row|seat|roll|card|room|record) ?(id|no|num|number)"
    r"|.*(编号|序号|标识|名称|姓名|名字|[卡账帐工座]号|手机号码?|电话|邮箱|地址)|教室|房间"
)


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
    """`time`, `person`, `device`, `id` or None, and a rank that is lower for a surer name."""
    bare = words(re.sub(r"[(\[（].*", "", name))
    for role, patterns in _ROLES.items():
        for rank, pattern in enumerate(patterns):
            if re.fullmatch(pattern, "".join(bare)):
                return role, rank
    return "id" if _ID.fullmatch(" ".join(bare)) else None, 0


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
