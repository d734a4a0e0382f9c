"use strict";

const PAGE_SIZE = 24;
const MAX_ZOOM = 8;
const LAYERS = ["photo", "uncertainty", "masks", "hints"];

const $ = (selector, parent = document) => parent.querySelector(selector);
const data = JSON.parse($("#data").textContent);
const colours = new Map(data.classes);
for (const card of [...data.labels, ...data.predictions]) {
  card.rows = card.rows.map((values) => Object.fromEntries(data.fields.map((field, i) => [field, values[i]])));
}

// Names reach the page only as text nodes, never as markup.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Pictures and captions

function picture(card) {
  const frame = element("div", "picture");
  frame.style.setProperty("--ratio", card.width / card.height);
  if (card.fault) frame.append(element("span", "fault", "Image unavailable"));
  for (const layer of LAYERS.filter((name) => name in card.layers)) {
    const src = `${data.folder}/${card.layers[layer]}`;
    frame.append(Object.assign(element("img", layer), { alt: "", loading: "lazy", src }));
  }
  return frame;
}

function fractions(card, [left, top, right, bottom]) {
  return [left / card.width, top / card.height, (right - left) / card.width, (bottom - top) / card.height];
}

function pointOut(frame, card, row) {
  $(".pointer", frame)?.remove();
  if (!row?.box || card.rows.length < 2) return;
  const [left, top, width, height] = fractions(card, row.box).map((value) => `${100 * value}%`);
  Object.assign(frame.appendChild(element("div", "pointer")).style, { left, top, width, height });
}

function description(row) {
  const swatch = element("i", "");
  swatch.style.background = colours.get(row.category) ?? "grey";
  const line = element("div", "line", swatch, element("b", "", row.category));
  if (row.kind) line.append(element("span", "quiet", row.kind), element("span", `badge ${row.status}`, row.status));
  if (row.confidence !== null) {
    line.append(Object.assign(element("span", "score", row.confidence.toFixed(2)), { title: "Confidence" }));
  }
  return element("div", "", line, element("p", "reason", row.reason));
}

function labelCaption({ rows }) {
  const others = rows.length - 1;
  const doubted = rows.slice(1).filter((row) => ["flagged", "rejected"].includes(row.status)).length;
  const more = others ? `and ${counted(others, "other")}${doubted ? `, ${doubted} to check` : ""}` : "";
  return [description(rows[0]), element("p", "quiet small", more)];
}

function predictionCaption({ card, rows }) {
  const found = [...Map.groupBy(rows.filter((row) => row.box), (row) => row.category)];
  const names = found.map(([name, group]) => (group.length > 1 ? `${name} × ${group.length}` : name));
  const overlap = card.overlap === null ? "" : `IoU with its labels ${card.overlap.toFixed(2)}`;
  return [element("div", "line", element("b", "", names.join(", ") || "Nothing found")), element("p", "reason", overlap)];
}

// Galleries. An entry is a card, with those of its rows that pass the filters.

function gallery(section, caption) {
  let entries = [];
  let page = 0;

  function tile(entry, index) {
    const frame = picture(entry.card);
    if (entry.rows[0]?.kind) pointOut(frame, entry.card, entry.rows[0]);
    const name = Object.assign(element("p", "name quiet small", entry.card.name), { title: entry.card.name });
    const made = element("button", "card", element("div", "stage", frame), element("div", "caption", ...caption(entry), name));
    made.onclick = () => enlarge(entries, index);
    return made;
  }

  function draw() {
    const first = page * PAGE_SIZE;
    const pages = Math.ceil(entries.length / PAGE_SIZE);
    $(".grid", section).replaceChildren(...entries.slice(first, first + PAGE_SIZE).map((entry, i) => tile(entry, first + i)));
    $(".pager", section).hidden = pages < 2;
    $(".pager span", section).textContent = `Page ${page + 1} of ${pages}`;
    $("[data-turn='-1']", section).disabled = page === 0;
    $("[data-turn='1']", section).disabled = page >= pages - 1;
  }

  for (const button of section.querySelectorAll("[data-turn]")) {
    button.onclick = () => {
      page += Number(button.dataset.turn);
      draw();
      section.scrollIntoView();
    };
  }
  return (shown) => {
    [entries, page] = [shown, 0];
    draw();
  };
}

const filters = $(".filters");
const showLabels = gallery($("#labels"), labelCaption);
const FILTERED = ["category", "kind", "status"];

function filter() {
  const wanted = FILTERED.map((field) => [field, filters.elements[field].value]).filter(([, value]) => value);
  const part = filters.elements.file.value.toLowerCase();
  const entries = data.labels
    .filter((card) => card.name.toLowerCase().includes(part))
    .map((card) => ({ card, rows: card.rows.filter((row) => wanted.every(([field, value]) => row[field] === value)) }))
    .filter((entry) => entry.rows.length)
    .sort((first, second) => first.rows[0].trust - second.rows[0].trust);
  const labels = entries.reduce((sum, entry) => sum + entry.rows.length, 0);
  $("output", filters).textContent = `${counted(labels, "label")} in ${counted(entries.length, "image")}`;
  showLabels(entries);
}

for (const field of FILTERED) {
  const groups = Map.groupBy(data.labels.flatMap((card) => card.rows), (row) => row[field]);
  for (const value of [...groups.keys()].sort()) {
    filters.elements[field].add(new Option(`${value} (${groups.get(value).length.toLocaleString("en")})`, value));
  }
}
filters.oninput = filter;
filters.onsubmit = (event) => event.preventDefault();
filter();
if (data.predictions.length) {
  gallery($("#predictions"), predictionCaption)(data.predictions.map((card) => ({ card, rows: card.rows })));
}

// The enlarged view

const dialog = $("dialog");
const view = { entries: [], index: 0, row: 0, zoomed: false };
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function enlarge(entries, index) {
  Object.assign(view, { entries, index: clamp(index, 0, entries.length - 1) });
  const { card, rows } = entries[view.index];
  $(".stage", dialog).replaceChildren(picture(card));
  $("h3", dialog).textContent = card.name;
  $(".steps span", dialog).textContent = `${view.index + 1} of ${entries.length.toLocaleString("en")}`;
  $("ol", dialog).replaceChildren(
    ...rows.map((row, i) => Object.assign(element("li", "", description(row)), { onclick: () => select(i) })),
  );
  if (!dialog.open) dialog.showModal();
  select(0);
}

function select(index) {
  const { card, rows } = view.entries[view.index];
  view.row = clamp(index, 0, rows.length - 1);
  const [frame, row] = [$(".picture", dialog), rows[view.row]];
  $(".selected", dialog)?.classList.remove("selected");
  $("ol", dialog).children[view.row]?.classList.add("selected");
  $(".selected", dialog)?.scrollIntoView({ block: "nearest" });
  pointOut(frame, card, row);
  const [left, top, width, height] = view.zoomed && row?.box ? fractions(card, row.box) : [0, 0, 1, 1];
  const zoom = clamp(0.7 / Math.max(width, height), 1, MAX_ZOOM);
  const shift = (centre) => `${100 * clamp(zoom * (0.5 - centre), (1 - zoom) / 2, (zoom - 1) / 2)}%`;
  frame.style.setProperty("--zoom", zoom);
  frame.style.translate = `${shift(left + width / 2)} ${shift(top + height / 2)}`;
}

function toggleZoom() {
  view.zoomed = !view.zoomed;
  select(view.row);
}

const step = (by) => enlarge(view.entries, view.index + by);
for (const button of dialog.querySelectorAll("[data-step]")) button.onclick = () => step(Number(button.dataset.step));
$(".stage", dialog).onclick = toggleZoom;
$("#close").onclick = () => dialog.close();

// Overlays and keys

function toggleLayer(layer) {
  const hidden = document.body.classList.toggle(`without-${layer}`);
  for (const button of document.querySelectorAll(`[data-layer=${layer}]`)) button.ariaPressed = !hidden;
}

const KEYS = {};
const VIEW_KEYS = {
  arrowleft: () => step(-1),
  arrowright: () => step(1),
  arrowup: () => select(view.row - 1),
  arrowdown: () => select(view.row + 1),
  z: toggleZoom,
};
for (const button of document.querySelectorAll("[data-layer]")) {
  button.ariaPressed = true;
  KEYS[button.getAttribute("aria-keyshortcuts")] = button.onclick = () => toggleLayer(button.dataset.layer);
}
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLInputElement) return;
  const key = event.key.toLowerCase();
  const action = KEYS[key] ?? (dialog.open ? VIEW_KEYS[key] : undefined);
  if (!action) return;
  event.preventDefault();
  action();
});
