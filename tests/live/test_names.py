from zoneinfo import ZoneInfo

from homeroom.live.episodes import Alert, Episodes


def test_an_episodes_id_repeats_after_a_crash_but_cannot_be_worked_out_elsewhere(tmp_path):
    def named(campus):
        episodes = Episodes(tmp_path / campus / "room", ZoneInfo("UTC"))
        episodes.add("band", [Alert("limit", 1772438400.0, "s017", "pulse is 210", "key", True)], 0)
        return episodes.all()[0].id

    assert named("school") == named("school") != named("a reader's copy")
