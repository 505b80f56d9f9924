"""`serve --mqtt`: two rooms, a broker, a webhook and a browser."""

import json
import os
import time
from urllib.request import urlopen

import pytest
from campuses import homeroom_says
from consoles import chromium, press, serving, text, until, welcomed

from homeroom.live.broker import Message

TOPICS = '[live.topics]\n"school/{room}/{device}" = { task = "iot" }\n'


@pytest.fixture
def campus(tmp_path):
    for room in ("lab", "art"):
        (tmp_path / "campus" / room).mkdir(parents=True)
    (tmp_path / "campus" / "homeroom.toml").write_text(TOPICS)
    return tmp_path / "campus"


def test_an_alert_links_to_its_page_and_a_new_route_holds_at_once(campus, tmp_path, mosquitto, webhook, free_port):
    def send(room, device, **reading):
        mosquitto.publish([Message(f"school/{room}/{device}", json.dumps(reading).encode())])

    mosquitto.start()
    metrics, office = free_port, f"json://127.0.0.1:{webhook.server_address[1]}"
    words = "serve", tmp_path / "run", "--campus", campus, "--mqtt", mosquitto.url, "--metrics", metrics
    with chromium() as browser, serving(tmp_path / "log", *words, HOMEROOM_NOTIFY_OFFICE=office) as server:
        page = welcomed(browser, server.links[0])
        until(lambda: server.log.read_text().count("Connected to the broker") == 2)
        send("art", "air-1", co2=600)
        until(lambda: "Fine (1) art" in text(page, server.url))
        assert "The feed is connected" in text(page) and "lab No data" in text(page)

        page.goto(f"{server.url}/settings")
        page.get_by_label("When").select_option("At once")
        press(page, "Add", page.get_by_label("Add a route"))
        until(lambda: len(list(campus.glob("*/.live/*.sent"))) == 4)
        send("lab", "air-2", co2=2600)
        link = until(lambda: webhook.accepted)[0]["message"].split()[-1]
        until(lambda: "office-1: that it began" in text(page, link))
        assert "Poor ventilation: lab" in text(page) and "Still going on" in text(page)
        assert "No readings in this time" not in page.request.get(f"{link}/plot.svg").text()
        with urlopen(f"http://127.0.0.1:{metrics}/metrics") as reply:
            assert b'homeroom_episodes_total{kind="limit",room="lab",task="iot"} 1' in reply.read()

        mosquitto.stop()

        def is_lost():
            for path in campus.glob("*/.live/listening"):  # as if a minute had passed
                os.utime(path, (time.time() - 61,) * 2)
            return "The feed was lost" in text(page, server.url)

        until(is_lost)
        assert "art No data" in text(page) and not page.locator(".chips li").count()
    assert [path.relative_to(campus).parts[0] for path in sorted(campus.glob("*/iot/live-*.csv"))] == ["art", "lab"]


def test_a_topic_that_every_room_would_record_is_refused(campus, tmp_path, closed_port):
    (campus / "homeroom.toml").write_text(TOPICS.replace("{room}/", ""))
    done = homeroom_says(
        "serve", tmp_path / "run", "--campus", campus, "--mqtt", f"mqtt://{closed_port}", "--port", "0"
    )
    assert "topic 1 names no room, so all 2 rooms would record" in done.stderr
