// What every page does: dialogs, times in the reader's zone, and keeping `#live` up to date.

import { call } from "./api.js";
import "./forms.js";

const BUSY_PAUSE = 1500;
const IDLE_PAUSE = 5000;
const asMoment = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });

function localiseTimes(root) {
  for (const time of root.querySelectorAll("time")) time.textContent = asMoment.format(new Date(time.dateTime));
}

async function open(button) {
  const dialog = document.getElementById(button.dataset.opens);
  dialog.showModal();
  if (button.dataset.fetches) {
    const { reason } = await call("GET", button.dataset.fetches).catch((error) => ({ reason: error.message }));
    dialog.querySelector("[data-fetched]").textContent = reason;
  }
}

document.addEventListener("click", ({ target }) => {
  target.closest("[data-closes]")?.closest("dialog").close();
  const opener = target.closest("[data-opens]");
  if (opener) open(opener);
});

document.addEventListener("change", ({ target }) => target.closest("[data-submits-on-change]")?.submit());

function replaceLive(fresh) {
  const focused = document.activeElement.closest("#live :is(a, button)");
  document.getElementById("live").replaceWith(fresh);
  localiseTimes(fresh);
  const isTheSame = (other) => (focused.id ? other.id === focused.id : other.href === focused.href);
  if (focused) [...fresh.querySelectorAll("a, button")].find(isTheSame)?.focus({ preventScroll: true });
}

// Never under an open dialog: a decision must be about what its maker saw.
const isInUse = () => document.hidden || document.querySelector("dialog[open]");

async function keepLive(shown) {
  for (;;) {
    const isBusy = document.querySelector("#live :is(.busy, progress:not([hidden]))");
    await new Promise((resolve) => setTimeout(resolve, isBusy ? BUSY_PAUSE : IDLE_PAUSE));
    if (isInUse()) continue;
    const response = await fetch(location.href).catch(() => null);
    if (response?.redirected || [403, 404].includes(response?.status)) return location.reload();
    const text = response?.ok ? await response.text().catch(() => "") : "";
    const fresh = new DOMParser().parseFromString(text, "text/html").getElementById("live");
    document.getElementById("offline").hidden = Boolean(fresh);
    if (fresh && fresh.innerHTML !== shown && !isInUse()) {
      shown = fresh.innerHTML;
      replaceLive(fresh);
    }
  }
}

const live = document.getElementById("live");
if (live) keepLive(live.innerHTML);
localiseTimes(document);
