"""Each role at its work, in Chromium. The tests share one school, and those that change it come last."""

import io
import re
import zipfile

import polars as pl
import pytest
from consoles import PASSWORD, press, serious, spill, text, until

from homeroom.campus.loading import find_settings, load_campus
from homeroom.episodes.marks import marked

pytestmark = pytest.mark.xdist_group("console")
OVERVIEW = {"caretaker", "nurse", "it", "teacher", "head", "admin"}  # the first account is a head and a caretaker too
HEALTH = re.compile(r"(?i)heart|pulse|231\b")
PUPIL = re.compile(r"(?i)pupil-(art|lab)|First Name")


def post(page, url, **form):
    """As a form of ours would, but with any values."""
    token = page.locator("[name=csrfmiddlewaretoken]").first.input_value()
    return page.request.post(url, form=form | {"csrfmiddlewaretoken": token}, max_redirects=0)


def download(page, name):
    with page.expect_download() as waiting:
        page.get_by_text(name).click()
    return waiting.value.path().read_bytes()


def test_nothing_shows_without_a_login_and_a_link_works_once(console):
    page = console.browser.new_context().new_page()
    paths = "/", "/rooms/lab", "/rooms/lab/plot.svg", "/episodes", "/episodes.csv", "/privacy", "/settings", "/accounts"
    for url in (*(console.url + path for path in paths), console.pulse, f"{console.pulse}/plot.svg"):
        reply = page.request.get(url, max_redirects=0)
        assert (reply.status, reply.headers["location"][:6], reply.body()) == (302, "/login", b"")
    assert "no longer works" in text(page, console.links[0])
    assert page.request.get(console.url, headers={"Host": "elsewhere.invalid"}).status == 400

    page.goto(console.stale)  # as from a notification
    page.get_by_label("Account").fill("Caretaker")
    page.keyboard.press("Tab")
    page.keyboard.insert_text(PASSWORD)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.url == console.stale
    assert page.request.post(console.stale, form={"do": "dismissed"}).status == 403  # without the form's token
    press(page, "Sign out")
    assert "Sign in" in text(page, console.stale)


def test_each_role_reaches_its_own_pages_and_no_other(console):
    plot = console.url + "/rooms/{}/plot.svg?task={}&column={}"
    allowed = {
        f"{console.url}/episodes": OVERVIEW,
        f"{console.url}/episodes.csv": OVERVIEW,
        f"{console.url}/rooms/art": OVERVIEW,
        f"{console.url}/rooms/lab": OVERVIEW - {"teacher"},
        f"{console.url}/rooms/gym": OVERVIEW - {"teacher", "nurse"},
        f"{console.url}/rooms/..%2Fart": set(),
        console.stale: {"caretaker", "head", "admin"},
        console.pulse: {"nurse"},
        f"{console.pulse}/plot.svg": {"nurse"},
        console.hijack: {"it", "head", "admin"},
        f"{console.hijack}/plot.svg": {"it"},
        plot.format("art", "air", "co2_ppm"): {"caretaker", "teacher", "head", "admin"},
        plot.format("art", "band", "heart_rate_bpm"): {"nurse"},
        plot.format("art", "band", "cpu_pct"): {"it"},
        f"{console.url}/settings": {"caretaker", "nurse", "it", "head", "admin"},
        f"{console.url}/accounts": {"admin"},
        f"{console.url}/accounts/1": {"admin"},
    } | {f"{console.url}/privacy{page}": {"privacy"} for page in ("", "/consent", "/pupil", "/log", "/assessment")}
    for url, roles in allowed.items():
        replies = {role: page.request.get(url) for role, page in console.pages.items()}
        assert {role for role, reply in replies.items() if reply.ok} == roles, url
        assert {reply.status for reply in replies.values()} <= {200, 403, 404}
        for role in replies.keys() - {"nurse", "privacy"}:
            body = re.sub(r"(?s)<svg.*|<form.*?</form>|episodes/\w+", "", replies[role].text())
            assert not PUPIL.search(body) and not HEALTH.search(body), (role, url)


def test_a_role_cannot_change_what_is_anothers(console, school):
    before, settings = (school.campus / "homeroom.toml").read_bytes(), f"{console.url}/settings"
    level = {"part": "levels", "side": "above", "value": "150", "minutes": "0", "readings": "1", "severity": "today"}
    for role, url, form, status in [
        ("head", console.stale, {"do": "dismissed"}, 403),
        ("teacher", console.stale, {"do": "dismissed"}, 404),
        ("caretaker", console.pulse, {"do": "dismissed"}, 404),
        ("caretaker", settings, level | {"column": "band/heart_rate_bpm"}, 400),
        ("caretaker", settings, {"part": "levels", "remove": '{"column":"cpu","above":90.0}'}, 403),
        ("caretaker", settings, {"part": "routes", "to": "OFFICE", "when": "at_once"}, 403),
        ("caretaker", f"{console.url}/episodes.csv", {}, 403),
        ("nurse", f"{console.url}/accounts/3", {"do": "save", "roles": "admin"}, 403),
        ("nurse", f"{console.url}/privacy/pupil", {"pupil": "Pupil-art1"}, 403),
    ]:
        assert post(console.pages[role], url, **form).status == status, (role, url)
    assert (school.campus / "homeroom.toml").read_bytes() == before


def test_today_is_worst_first_and_a_room_without_data_is_not_fine(console, school):
    page = console.pages["head"]
    said = text(page, console.url)
    assert "There is no live feed" in said and "Last reading: Wed 13 Mar 2024 23:40" in said
    assert "2 of 4 rooms need attention" in said
    assert page.locator(".chips li").all_inner_texts() == [school.markup, "art"]
    assert page.locator(".job h3").first.inner_text().startswith("Poor ventilation")
    assert "Next step: Open windows" in said and not page.get_by_role("button", name="Acknowledge").count()
    page.get_by_label("Room or problem").fill("not report")
    until(lambda: page.locator("#ranked th[scope=row], .chips li").all_inner_texts() == ["gym"])
    page.goto(f"{console.url}/?order=air")
    assert re.match(r"lab Look today .* 2\.0 h", " ".join(page.locator("#ranked tbody tr").first.inner_text().split()))
    assert "Nothing needs doing" in text(console.pages["teacher"], console.url)


def test_a_room_shows_when_its_air_is_bad_and_how_it_compares(console):
    page = console.pages["caretaker"]
    said = text(page, f"{console.url}/rooms/lab")
    wednesday = page.locator(".heat tbody tr").nth(2).locator("td").all_inner_texts()
    assert wednesday == ["0", "0", "1.0", "1.0", "0", "0", "0", "0", "0"]  # six readings, 20 minutes apart, from 10:00
    assert "This room 2 Middle room 0 Worst room 2" in said and "=air lab Fine" in said
    for span in ("Day", "Term"):
        press(page, span, page.get_by_label("Length of time"))
        assert page.evaluate("document.querySelector('img.plot').naturalWidth") == 1000
    assert (
        "No readings in this time"
        in page.request.get(f"{console.url}/rooms/lab/plot.svg?task=air&column=co2_ppm&day=1999-01-01").text()
    )
    assert page.goto(f"{console.url}/rooms/lab?day=0000&span=x&task=%00&column=%ff").ok


def test_every_page_is_accessible_fits_a_phone_speaks_chinese_and_loads_nothing_foreign(console):
    visits = {
        "caretaker": ["/", console.markup, console.stale, "/episodes", "/settings", "/password", "/x"],
        "nurse": [console.pulse],
        "privacy": ["/privacy", "/privacy/consent", "/privacy/pupil", "/privacy/log?what=all"],
        "admin": ["/accounts", "/accounts/2", "/settings"],
        None: ["/login"],
    }
    page, asked = console.browser.new_context(locale="zh-CN", viewport={"width": 360, "height": 800}).new_page(), []
    page.on("request", lambda request: asked.append(request.url))
    for role, urls in visits.items():
        page.context.clear_cookies()
        page.context.add_cookies(console.pages[role].context.cookies() if role else [])
        for url in urls:
            said = text(page, url if "://" in url else console.url + url)
            assert (serious(page), spill(page)) == ([], 0), url
            assert page.locator("img:not(.plot), [onerror]").count() == 0
            english = re.findall(r"\b(?:the|of|is|and|to|in|for|with|no)\b", said, re.IGNORECASE)
            assert not english and re.search("[\u4e00-\u9fff]", said), (url, english)
    assert all(url.startswith(console.url) for url in asked)
    press(page, "English")
    assert "Sign in" in text(page)


def test_the_main_pages_are_accessible_in_english_and_fit_any_width(console):
    page = console.pages["caretaker"]
    for url in (console.url, f"{console.url}/rooms/lab", console.stale):
        page.set_viewport_size({"width": 360, "height": 800})
        page.goto(url)
        assert spill(page) == 0, url
        page.set_viewport_size({"width": 1200, "height": 800})
        assert serious(page) == [], url


def test_a_printed_page_has_no_controls(console):
    page = console.pages["caretaker"]
    page.goto(console.stale)
    page.emulate_media(media="print")
    assert "Next step" in text(page) and page.locator("button:visible, nav:visible").count() == 0
    assert page.locator("img.plot").is_visible()
    page.emulate_media(media="screen")


def test_the_nurse_learns_which_pupil_and_it_which_device_and_each_look_is_logged(console):
    nurse, it, officer = (console.pages[role] for role in ("nurse", "it", "privacy"))

    def looks(pupil):
        officer.goto(f"{console.url}/privacy/log")
        officer.get_by_label("Pupil's id").fill(pupil)
        press(officer, "Show")
        return [" ".join(row.split()) for row in officer.locator("tbody tr").all_inner_texts()]

    before = len(looks("pupil-art1"))
    assert "Pulse to check Go now" in text(nurse, console.url) and not PUPIL.search(text(nurse))
    press(nurse, "Heart rate (bpm) reached 231, above the limit of 220")
    assert "Pupil <b>First Name</b> (Pupil-art1)" in text(nurse)
    nurse.goto(f"{console.url}/episodes")
    assert pl.read_csv(download(nurse, "Export with pupils"))["person"].to_list() == ["Pupil-art1"]
    assert not PUPIL.search(download(nurse, "Export as CSV").decode())
    found = looks("PUPIL-ART1")
    assert len(found) == before + 2 and "nurse Exported episodes" in found[0] and "nurse Saw which pupil" in found[1]

    assert "Wristbands: strap-…" in text(it, console.hijack)
    assert "it Saw a pupil's device" in looks("Pupil-lab2")[0]
    it.get_by_label("Note, if you like").fill("Taken from Pupil-lab2")
    press(it, "Add the note")
    assert "Taken from" in text(it) and "Taken from" not in text(console.pages["head"], console.hijack)


def test_the_caretaker_works_by_keyboard_and_the_mark_reaches_refresh(console, school):
    page, watching = console.pages["caretaker"], console.pages["head"]
    watching.clock.install()
    watching.goto(console.url)
    page.goto(console.url)
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.ariaLabel") == "Acknowledge: Poor ventilation, lab":
            break
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert "Someone is on it (1)" in text(page)
    watching.clock.run_for(10_000)
    until(lambda: "Someone is on it (1)" in text(watching))

    note = "<script>alert(1)</script>\n=1+1"
    page.goto(console.stale)
    page.get_by_label("Note, if you like").fill(note)
    press(page, "Confirm: it was real")
    assert page.locator(".history .text").inner_text() == note
    assert post(page, console.stale, do="noted", note="x" * 2001).status == 400
    table = load_campus(school.campus, find_settings(school.campus)).tables["lab"]["air"]
    assert marked(table, school.campus / "lab").frame.filter(pl.col("@label") == 1)["co2_ppm"].len() == 6

    page.goto(f"{console.url}/episodes?room=lab&kind=limit&from=2024-03-13&to=2024-03-13")
    assert pl.read_csv(download(page, "Export as CSV"))["device", "state"].rows() == [("'=air lab", "confirmed")]
    assert "0 episodes" in text(page, f"{console.url}/episodes?room=lab&kind=limit&to=2024-03-12")

    page.goto(f"{console.url}/episodes?room=gym")
    press(page, "Device not reporting")
    press(page, "Dismiss: false alarm")
    assert "gym No data" in text(page, console.url)


def test_settings_are_checked_and_hold_at_once(console, school):
    page, head, teacher = (console.pages[role] for role in ("caretaker", "head", "teacher"))
    page.goto(f"{console.url}/settings")
    for value in ("70", "720"):
        page.get_by_label("Value").fill(value)
        press(page, "Add", page.get_by_label("Set a level"))
        assert ("Give a value from 300 to 10,000" if value == "70" else "Above 720, for 20 minutes") in text(page)
    until(lambda: "above the limit of 720" in text(teacher, console.url))
    press(teacher, "above the limit of 720")
    press(teacher, "Dismiss: false alarm")
    assert "teacher: Dismissed" in text(teacher)
    press(page, "Remove")
    until(lambda: "limit of 720" not in text(head, f"{console.url}/episodes?state=new"))
    assert "limit of 720" in text(head, f"{console.url}/episodes?state=dismissed")

    head.goto(f"{console.url}/settings")
    head.get_by_label("First day").fill("2024-04-01")
    head.get_by_label("Last day").fill("2024-04-03")
    press(head, "Add", head.get_by_label("Add a holiday"))
    head.get_by_label("Poor ventilation").check()
    press(head, "Add", head.get_by_label("Add a route"))
    settings = find_settings(school.campus)
    assert [day.day for day in settings.holidays] == [1, 2, 3]
    assert [(one.to, one.problems) for one in settings.episodes.routes] == [("OFFICE", ("ventilation",))]
    assert [level.column for level in settings.episodes.levels] == ["cpu"]
    assert (school.campus / "homeroom.toml").read_text().startswith("# The office keeps this file.")


def test_the_privacy_officer_withdraws_exports_and_erases(console, school):
    page, nurse, it = (console.pages[role] for role in ("privacy", "nurse", "it"))
    said = text(page, console.url)
    assert "ε = 4" in said and "What sharing gained" in said and "The last 365 days spent" in said
    press(page, "Draft the assessment")
    page.get_by_text("Open the draft").wait_for(timeout=90_000)
    press(page, "Open the draft")
    assert "Every release and its cost" in text(page)

    page.goto(f"{console.url}/privacy/consent")
    page.get_by_label("Pupil's id").fill("Pupil-art1")
    press(page, "Add")
    assert not PUPIL.search(text(nurse, console.pulse))
    until(lambda: nurse.goto(console.pulse).status == 404)
    press(page, "Remove: pupil-art1")
    until(lambda: "Pupil-art1" in text(nurse, console.pulse))

    press(page, "Export and erasure")
    page.get_by_label("Pupil's id").fill("Pupil-lab2")
    press(page, "Preview")
    page.get_by_text("What is held of Pupil-lab2").wait_for(timeout=90_000)
    assert "lab/band/first.csv 40 120" in text(page) and not serious(page)
    with zipfile.ZipFile(io.BytesIO(download(page, "Export their rows"))) as packed:
        assert pl.read_csv(packed.read("lab/band/second.csv"))["pupil"].to_list() == ["Pupil-lab2"] * 24
    for typed in ("Pupil-lab1", "Pupil-lab2"):
        page.get_by_label("Type the id again").fill(typed)
        press(page, "Erase for good")
        assert ("Nothing was erased" in text(page)) == (typed == "Pupil-lab1")
    page.get_by_text("The pupil has been erased").wait_for(timeout=90_000)
    files = [path for path in school.folder.rglob("*") if path.is_file()]
    assert [path for path in files if b"pupil-lab2" in path.read_bytes().lower()] == []
    until(lambda: "97.5" not in text(it, console.hijack) and "Taken from" not in text(it))


def test_a_closed_account_is_out_at_once_and_guessing_is_stopped(console):
    admin, teacher = console.pages["admin"], console.pages["teacher"]
    admin.goto(f"{console.url}/accounts")
    press(admin, "teacher")
    press(admin, "Close the account")
    assert "Sign in" in text(teacher, console.url)
    assert post(admin, f"{console.url}/accounts/1", do="save", roles="head").status == 400

    login = f"{console.url}/login?next=//elsewhere.invalid"
    spellings = "nurse", "Nurse", " NURSE", "ｎurse", "nurse"
    assert [post(teacher, login, username=name, password="guess").status for name in spellings] == [401] * 5
    assert post(teacher, login, username="nurse", password=PASSWORD).status == 429
    assert post(teacher, login, username="it", password=PASSWORD).headers["location"] == "/"
