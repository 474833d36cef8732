// The review gallery: its filters, pages, selection and keys.

import { call } from "./api.js";
import { count, deliveryUrl, describeTile, element, fillViewer, newTile, titleOf, toggleApplies } from "./flags.js";

const PAGE_SIZE = 48;
const DONE = { confirm: "Confirmed", overrule: "Overruled", relabel: "Relabelled", undo: "Undone for" };
const [gallery, viewer, filters, relabelling] = ["gallery", "viewer", "filters", "relabel"].map((id) => document.getElementById(id));
const byId = (id) => document.getElementById(id);

let page = null;
let tokens = [""]; // of the pages so far; the last is this one's
let place = 0;
let tiles = new Map();
let isAllSelected = false; // all that fit the filters, on every page
let work = Promise.resolve();
const selected = new Set();
const toggles = { mask: false, beside: true, uncovered: false };
const filter = Object.fromEntries([...new URLSearchParams(location.search)].filter(([name]) => filters.elements[name]));

const keyOf = (item) => JSON.stringify([item.path, item.frame, item.flag]);
const current = () => page?.flags[place];

function say(text, isProblem = false) {
  for (const line of document.querySelectorAll(".said")) {
    line.textContent = text;
    line.classList.toggle("problem", isProblem);
  }
}

// One after the other, so that quick keys lose nothing and never act on a page that is about to change.
function inTurn(task) {
  work = work.then(task).catch((error) => say(error.message, true));
}

function fillFilters() {
  const { flags, labels, attributes } = page.choices;
  const named = { flag: [flags, titleOf], label: [labels, String], attribute: [attributes, (pair) => pair.replace("=", ": ")] };
  for (const [name, [sizes, textOf]] of Object.entries(named)) {
    const options = Object.entries(sizes).map(([value, size]) => new Option(`${textOf(value)} (${size.toLocaleString("en")})`, value));
    filters.elements[name].replaceChildren(new Option("Any", ""), ...options);
  }
  for (const select of filters.elements) select.value = filter[select.name] ?? "";
}

function showSelection() {
  page.flags.forEach((item, index) => {
    const tile = gallery.children[index];
    tile.ariaSelected = isAllSelected || selected.has(keyOf(item));
    tile.tabIndex = index === place ? 0 : -1;
  });
  const size = isAllSelected ? page.matching : selected.size;
  byId("chosen").textContent = size ? `${size.toLocaleString("en")} selected` : "";
  byId("select-all").textContent = size === page.matching ? "Select none" : `Select all ${page.matching.toLocaleString("en")}`;
  byId("bar").hidden = !page.flags.length;
  if (!current()) return viewer.close();
  byId("place").textContent = `${place + 1} of ${page.flags.length}`;
  if (viewer.open) fillViewer(viewer, current(), toggles);
}

function showPage() {
  const { images, kept, open } = page.tally;
  const toSettle = open ? `${count(open, "flag")} to settle.` : "No flag is left to settle.";
  byId("tally").textContent = `${kept.toLocaleString("en")} of ${count(images, "image")} are kept. ${toSettle}`;
  byId("shown").textContent = `${page.flags.length} of ${count(page.matching, "flag")}`;
  byId("nothing").hidden = page.flags.length > 0;
  byId("previous").disabled = tokens.length === 1;
  byId("next").disabled = !page.next_page_token;
  const hadFocus = gallery.contains(document.activeElement);
  tiles = new Map(page.flags.map((item) => [keyOf(item), tiles.get(keyOf(item)) ?? newTile(item)]));
  page.flags.forEach((item) => describeTile(tiles.get(keyOf(item)), item));
  gallery.replaceChildren(...tiles.values());
  showSelection();
  if (hadFocus) gallery.children[place]?.focus();
}

// `wanted` is the key of the image to be on afterwards.
async function load(wanted) {
  const query = new URLSearchParams({ ...filter, page_size: PAGE_SIZE, page_token: tokens.at(-1) });
  const isFirst = page === null;
  page = await call("GET", `${deliveryUrl()}/flags?${query}`);
  const found = page.flags.findIndex((item) => keyOf(item) === wanted);
  place = found >= 0 ? found : Math.max(Math.min(place, page.flags.length - 1), 0);
  toggles.uncovered = false;
  if (isFirst) fillFilters();
  showPage();
}

function selectNone() {
  selected.clear();
  isAllSelected = false;
}

async function turnPage(step) {
  if (step > 0 ? !page.next_page_token : tokens.length === 1) return;
  tokens = step > 0 ? [...tokens, page.next_page_token] : tokens.slice(0, -1);
  place = step > 0 || !viewer.open ? 0 : PAGE_SIZE;
  selectNone();
  await load();
  if (!viewer.open) gallery.children[place]?.focus();
}

async function move(step) {
  if (!page.flags[place + step]) return viewer.open ? turnPage(step) : undefined;
  place += step;
  toggles.uncovered = false;
  showSelection();
  if (!viewer.open) gallery.children[place].focus();
}

function toggleSelected() {
  if (isAllSelected) selectPage();
  if (!selected.delete(keyOf(current()))) selected.add(keyOf(current()));
  showSelection();
}

function selectPage() {
  const wasSelected = !isAllSelected && selected.size === page.flags.length;
  selectNone();
  if (!wasSelected) page.flags.forEach((item) => selected.add(keyOf(item)));
  showSelection();
}

// In the viewer a key is about the image that is shown, whatever is selected behind it.
function targets() {
  if (!viewer.open && isAllSelected) return { filter };
  const items = !viewer.open && selected.size ? page.flags.filter((item) => selected.has(keyOf(item))) : [current()];
  return { flags: items.map(({ image, flag }) => ({ image, flag })) };
}

async function review(ruling, label = "") {
  const about = targets();
  if (about.filter && !confirm(`This is for all ${count(page.matching, "flag")} that fit the filters. Go on?`)) return;
  const goesOn = ruling !== "undo" && (viewer.open || !(isAllSelected || selected.size));
  const isLast = place === page.flags.length - 1;
  const next = keyOf((goesOn && page.flags[place + 1]) || current());
  const body = { ruling, label, ...about, seen: page.tally.last_review, job_id: page.job_id };
  const { changed, reviewed_meanwhile: taken } = await call("POST", `${deliveryUrl()}/reviews`, body);
  if (!viewer.open) selectNone();
  await load(taken ? keyOf(current()) : next);
  if (taken) return say(`Someone else has just reviewed ${count(taken, "image")} of these. Look again before you decide.`, true);
  if (goesOn && isLast && current() && keyOf(current()) === next) await turnPage(1);
  say(changed ? `${DONE[ruling]} ${count(changed, "image")}.` : "There was nothing to change.");
}

function askForLabel() {
  const { classes, is_multi_label: isMultiLabel } = page.choices;
  if (!classes.length) throw new Error("The delivery has no labels. Send a table of them first.");
  const own = targets().flags?.length === 1 ? page.flags.find((item) => item.image === targets().flags[0].image).label : null;
  const has = isMultiLabel ? (own?.split("|") ?? []) : [own];
  const choices = classes.map((name, index) => {
    const box = { type: isMultiLabel ? "checkbox" : "radio", name: "class", value: name, checked: has.includes(name) };
    const key = index < 9 && element("kbd", {}, `${index + 1}`);
    return element("label", { className: "choice" }, element("input", box), element("bdi", {}, name), key);
  });
  relabelling.querySelector("legend").textContent = isMultiLabel ? "All its findings" : "Its right class";
  relabelling.querySelector("fieldset div").replaceChildren(...choices);
  relabelling.showModal();
}

function rule(ruling) {
  return ruling === "relabel" ? askForLabel() : review(ruling);
}

// One key cannot say which of several findings stay, so with those it only starts the choice.
function giveClass(index) {
  if (index >= page.choices.classes.length) return;
  if (!relabelling.open && !page.choices.is_multi_label) return review("relabel", page.choices.classes[index]);
  if (!relabelling.open) askForLabel();
  const box = relabelling.querySelectorAll("input")[index];
  box.click();
  box.focus();
}

function toggle(name) {
  if (viewer.open && toggleApplies[name](current())) toggles[name] = !toggles[name];
  showSelection();
}

function openViewer() {
  if (viewer.open) return;
  say("");
  viewer.showModal();
  viewer.focus();
  showSelection();
}

const perRow = () => (viewer.open ? 1 : getComputedStyle(gallery).gridTemplateColumns.split(" ").length);
const KEYS = {
  ArrowLeft: () => move(-1),
  ArrowRight: () => move(1),
  ArrowUp: () => move(-perRow()),
  ArrowDown: () => move(perRow()),
  Enter: openViewer,
  " ": () => viewer.open || toggleSelected(),
  a: () => viewer.open || selectPage(),
  n: () => turnPage(1),
  p: () => turnPage(-1),
  c: () => rule("confirm"),
  o: () => rule("overrule"),
  r: () => rule("relabel"),
  u: () => rule("undo"),
  m: () => toggle("mask"),
  b: () => toggle("beside"),
  t: () => toggle("uncovered"),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isDigit = /^[1-9]$/.test(key);
  const isInReach = relabelling.open ? isDigit : viewer.open || event.target.closest("#gallery, #bar");
  const pressesButton = event.target.closest("button") && ["Enter", " "].includes(key);
  const action = isDigit ? () => giveClass(Number(key) - 1) : KEYS[key];
  if (!action || !isInReach || pressesButton) return;
  event.preventDefault();
  // A key that is held down must not decide on images that nobody has seen.
  if (!event.repeat || key.startsWith("Arrow")) inTurn(() => current() && action());
});

document.addEventListener("click", (event) => {
  const { ruling, step, toggle: name } = event.target.closest("button")?.dataset ?? {};
  if (ruling) inTurn(() => rule(ruling));
  if (step) inTurn(() => move(Number(step)));
  if (name) inTurn(() => toggle(name));
  const tile = event.target.closest(".tile");
  if (!tile) return;
  inTurn(() => {
    place = Math.max([...gallery.children].indexOf(tile), 0);
    toggles.uncovered = false;
    return event.target.closest(".tick") || event.shiftKey ? toggleSelected() : openViewer();
  });
});

relabelling.addEventListener("submit", (event) => {
  const label = new FormData(event.target).getAll("class").join("|");
  if (label) inTurn(() => review("relabel", label));
  else event.preventDefault();
});

filters.addEventListener("change", ({ target: { name, value } }) =>
  inTurn(() => {
    if (value) filter[name] = value;
    else delete filter[name];
    history.replaceState(null, "", `?${new URLSearchParams(filter)}`);
    [tokens, place] = [[""], 0];
    selectNone();
    say("");
    return load();
  }),
);

viewer.addEventListener("close", () => {
  toggles.uncovered = false;
  gallery.children[place]?.focus();
});
byId("previous").addEventListener("click", () => inTurn(() => turnPage(-1)));
byId("next").addEventListener("click", () => inTurn(() => turnPage(1)));
byId("select-all").addEventListener("click", () => {
  const wasAll = isAllSelected || selected.size === page.matching;
  selectNone();
  isAllSelected = !wasAll;
  showSelection();
});

inTurn(async () => {
  await load();
  gallery.firstElementChild?.focus({ preventScroll: true });
});
