// How a flagged image is shown: as a tile, and large in the viewer. Users' text is only ever set as text.

const root = document.getElementById("review");
const titles = JSON.parse(root.dataset.flags);
const RULINGS = { confirmed: "Confirmed", overruled: "Overruled", relabelled: "Relabelled" };
const MAY_BE_COVERED = ["identity_in_pixels", "possible_identity", "not_screened"];

export const deliveryUrl = (name = root.dataset.delivery) => `${root.dataset.site}/deliveries/${encodeURIComponent(name)}`;
export const titleOf = (flag) => titles[flag] ?? flag;
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function picture(image, delivery, query, alt) {
  const src = `${deliveryUrl(delivery)}/pictures/${image}?${new URLSearchParams(query)}`;
  const shown = element("img", { loading: query.large ? "eager" : "lazy", alt, draggable: false, src });
  shown.onerror = () => shown.replaceWith(element("span", { className: "blank" }, "The picture cannot be shown"));
  return shown;
}

function pictureOf(item, query) {
  if (!item.has_picture) return element("span", { className: "blank" }, "No picture");
  return picture(item.image, undefined, query, "");
}

function stateOf(item) {
  const isOpen = !item.ruling && item.action === "review" && item.keep;
  const [text, tone] = isOpen ? ["To settle", "warn"] : item.keep ? ["Kept", "pass"] : ["Left out", "quiet"];
  return element("span", { className: `badge ${tone}` }, item.ruling ? `${RULINGS[item.ruling]} · ${text}` : text);
}

function labelOf(item) {
  return item.label === item.sent_label ? (item.label ?? "No label") : `${item.sent_label ?? "No label"} → ${item.label}`;
}

export function newTile(item) {
  const frame = element("div", { className: "frame" }, pictureOf(item, {}), element("span", { className: "tick" }));
  return element("div", { className: "tile", role: "option", tabIndex: -1 }, frame, element("div", { className: "words" }));
}

export function describeTile(tile, item) {
  tile.classList.toggle("left-out", !item.keep);
  tile.title = item.path;
  const label = element("small", {}, element("bdi", {}, labelOf(item)));
  tile.querySelector(".words").replaceChildren(element("b", {}, titleOf(item.flag)), label, stateOf(item));
}

function figure(shown, caption) {
  return element("figure", {}, shown, element("figcaption", {}, element("bdi", {}, caption)));
}

function stageFor(item, toggles) {
  const query = { large: true, mask: toggles.mask };
  const figures = [figure(pictureOf(item, { ...query, uncovered: toggles.uncovered }), item.path)];
  const copy = item.its_copy;
  if (copy && toggles.beside) {
    const caption = copy.path ? `Its copy: ${copy.path} (${copy.label ?? "no label"})` : `In the delivery ${copy.delivery}`;
    figures.push(figure(picture(copy.image, copy.delivery, query, ""), caption));
  }
  return figures;
}

function factsOf(item) {
  const facts = [["Label", labelOf(item)]];
  if (item.frame) facts.push(["Frame", `${item.frame}`]);
  if (item.score !== null) facts.push(["Score", item.score.toFixed(2)]);
  if (item.other_flags.length) facts.push(["Also flagged", item.other_flags.map(titleOf).join(", ")]);
  facts.push(...Object.entries(item.attributes));
  return facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, element("bdi", {}, value))]);
}

export const toggleApplies = {
  mask: (item) => item.has_picture,
  beside: (item) => Boolean(item.its_copy),
  uncovered: (item) => item.has_picture && [item.flag, ...item.other_flags].some((flag) => MAY_BE_COVERED.includes(flag)),
};

export function fillViewer(viewer, item, toggles) {
  const stage = viewer.querySelector(".stage");
  const staged = JSON.stringify([item.path, item.frame, item.its_copy, toggles]);
  if (stage.dataset.staged !== staged) stage.replaceChildren(...stageFor(item, toggles));
  stage.dataset.staged = staged;
  viewer.querySelector("#viewer-title").textContent = titleOf(item.flag);
  viewer.querySelector("#viewer-detail").textContent = item.detail ?? "";
  viewer.querySelector("#viewer-state").replaceChildren(stateOf(item), item.by ? ` by ${item.by}` : "");
  viewer.querySelector("#viewer-facts").replaceChildren(...factsOf(item));
  for (const button of viewer.querySelectorAll("[data-toggle]")) {
    button.hidden = !toggleApplies[button.dataset.toggle](item);
    button.ariaPressed = toggles[button.dataset.toggle];
  }
}
