"""For the privacy officer: a pupil's export and erasure, and the impact assessment."""

import io
import tempfile
import zipfile
from functools import partial
from pathlib import Path

from django.http import Http404, HttpResponse, HttpResponseRedirect

from homeroom.api.report import report
from homeroom.campus.cells import person_id
from homeroom.campus.layout import REFUSED
from homeroom.console import editing, operations
from homeroom.console.operations import Operation
from homeroom.console.site import Site
from homeroom.console.views.privacy import is_id
from homeroom.console.visit import Visit, link
from homeroom.rights.erasure import Erasure, plan

_PAGE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"


def pupil(visit: Visit) -> HttpResponse:
    form, site = visit.request.POST, visit.site
    name, room = form.get("pupil", "").strip(), form.get("room") or None
    if not (visit.is_post and is_id(name) and room in (None, *visit.school.rooms)):
        return visit.render(
            "pupil.html",
            status=400 if visit.is_post else 200,
            name=name,
            rooms=visit.school.rooms,
            is_wrong=visit.is_post,
        )
    visit.log("previewed", room or "", [name])
    preview = Operation("preview", visit.viewer.name, {"pupil": name, "room": room})
    return _wait(
        operations.begin(preview, partial(plan, site.run, site.campus, person=name, room=room, untrained=True))
    )


def assessment(visit: Visit) -> HttpResponse:
    if not visit.is_post:
        return HttpResponseRedirect(link("privacy"))
    operation = Operation("assessment", visit.viewer.name, {})
    return _wait(operations.begin(operation, partial(_assess, visit.site, visit.say.lang)))


def work(visit: Visit, name: str) -> HttpResponse:
    if not (operation := operations.find(name, visit.viewer.name)):
        raise Http404
    deed, is_ready = visit.request.POST.get("do"), operation.ended and operation.error is None
    if is_ready and operation.kind == "assessment" and "page" in visit.request.GET:
        return HttpResponse(operation.result, headers={"Content-Security-Policy": _PAGE_POLICY})
    if is_ready and operation.kind == "preview" and deed == "export":
        visit.log("copied", "", [operation.about["pupil"]])
        headers = {"Content-Disposition": 'attachment; filename="pupil.zip"'}
        return HttpResponse(_zipped(operation.result), content_type="application/zip", headers=headers)
    is_erasing = is_ready and operation.kind == "preview" and deed == "erase"
    if is_erasing and person_id(visit.request.POST.get("pupil", "")) == person_id(operation.about["pupil"]):
        visit.log("erased", "", [operation.about["pupil"]])
        operations.forget_previews()
        erase = partial(_erase, visit.site, **operation.about, refuses="refuses" in visit.request.POST)
        return _wait(operations.begin(Operation("erasure", visit.viewer.name, {}), erase))
    return visit.render(
        "work.html",
        status=400 if is_erasing else 200,
        operation=operation,
        is_mistyped=is_erasing,
        within=partial(_within, visit.site),
        page="privacy-pupil" if operation.kind != "assessment" else "privacy",
    )


def _wait(operation: Operation) -> HttpResponse:
    return HttpResponseRedirect(link("privacy-work", operation.name))


def _erase(site: Site, pupil: str, room: str | None, refuses: bool) -> list[Path]:
    """It is planned again, since readings may have come since the preview."""
    if refuses:
        editing.add_to_list(site.campus / REFUSED, pupil, site.setup().settings)
    return plan(site.run, site.campus, person=pupil, room=room, untrained=True).carry_out()


def _assess(site: Site, lang: str) -> bytes:
    with tempfile.TemporaryDirectory(prefix="homeroom-") as folder:
        out = Path(folder, "assessment.html")
        ledger = site.own_settings().privacy.ledger
        return report(site.run, out, campus=site.campus, lang=lang, assessment=True, ledger=ledger).path.read_bytes()


def _zipped(erasure: Erasure) -> bytes:
    with tempfile.TemporaryDirectory(prefix="homeroom-") as folder:
        erasure.export(out := Path(folder, "pupil"))
        with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
            for path in sorted(out.rglob("*.csv")):
                packed.write(path, path.relative_to(out))
    return content.getvalue()


def _within(site: Site, path: Path) -> str:
    root = next((root for root in (site.run, site.campus) if path.is_relative_to(root)), None)
    return str(path.relative_to(root.parent if root == site.run else root)) if root else str(path)
