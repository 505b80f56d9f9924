// Keeps the parts of a page that have `data-live` up to date. Every page also works without this.
const parts = () => [...document.querySelectorAll("[data-live]")];
const plain = part => part.outerHTML.replace(/name="csrfmiddlewaretoken" value="\w+"| open=""/g, "");
const FOCUSABLE = "a, button, summary";
const identity = element => [element.href, element.form?.action, element.parentElement.id, element.value].join();
let latest = 0;

async function update() {
  const turn = ++latest, offline = document.getElementById("offline");
  try {
    const reply = await fetch(location.href, { headers: { "X-Update": "1" }, signal: AbortSignal.timeout(15000) });
    if (reply.redirected || reply.status == 403) return location.reload(); // signed out, or the work is done
    if (!reply.ok) throw new Error(reply.status);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (turn != latest) return;
    document.title = page.title;
    for (const part of parts()) swap(part, page.getElementById(part.id));
    offline.hidden = true;
  } catch {
    offline.hidden = false;
  }
  document.body.classList.toggle("stale", !offline.hidden);
}

// What is open stays open, and the keyboard keeps its place.
function swap(part, fresh) {
  if (!fresh) return location.reload();
  if (plain(part) == plain(fresh)) return;
  const opened = new Set([...part.querySelectorAll("details[open]")].map(one => one.id));
  for (const one of fresh.querySelectorAll("details")) one.open = opened.has(one.id);
  const focused = part.contains(document.activeElement) && identity(document.activeElement);
  part.replaceWith(fresh);
  [...fresh.querySelectorAll(FOCUSABLE)].find(one => identity(one) === focused)?.focus({ preventScroll: true });
}

if (parts().length) {
  setInterval(update, 1000 * (parts()[0].dataset.live || 10));
  document.addEventListener("visibilitychange", () => document.hidden || update());
}

for (const form of document.querySelectorAll("form[data-instant]")) {
  form.addEventListener("input", () => {
    history.replaceState(null, "", "?" + new URLSearchParams(new FormData(form)));
    update();
  });
}
