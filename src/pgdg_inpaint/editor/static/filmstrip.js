// The thumbnails of a directory. Only those in view exist, so its length does not affect memory.

import { clamp, createElement, getElement } from "./dom.js";
import { state, subscribe } from "./store.js";
import { openDocument } from "./tasks.js";

const ITEM_WIDTH = 88;
const PADDING = 12;
const OVERSCAN_COUNT = 2;
const RETRY_DELAY_MS = 100;

const filmstrip = getElement("filmstrip");
const track = getElement("filmstrip-track");
/** `{button, revision}` by document index. `revision` is that of the displayed thumbnail. */
const items = new Map();
let isLoading = false;

function createItem({ index, name }) {
  const button = createElement(
    "button",
    { type: "button", className: "thumbnail" },
    createElement("span", {}, name),
  );
  button.style.left = `${PADDING + index * ITEM_WIDTH}px`;
  button.addEventListener("click", () => openDocument(index));
  // The order of the elements is the order of the Tab key.
  const nextIndex = Math.min(...[...items.keys()].filter((other) => other > index));
  track.insertBefore(button, items.get(nextIndex)?.button ?? null);
  return { button, revision: null };
}

function renderFilmstrip(changes = {}) {
  const documents = state.documents ?? [];
  filmstrip.hidden = documents.length < 2;
  if (filmstrip.hidden) return;
  track.style.width = `${documents.length * ITEM_WIDTH + 2 * PADDING - 8}px`;
  if ("index" in changes) {
    const left = state.index * ITEM_WIDTH;
    filmstrip.scrollLeft = clamp(
      filmstrip.scrollLeft,
      left + 2 * ITEM_WIDTH - filmstrip.clientWidth,
      left - ITEM_WIDTH,
    );
  }
  const start = Math.max(Math.floor(filmstrip.scrollLeft / ITEM_WIDTH) - OVERSCAN_COUNT, 0);
  const stop = start + Math.ceil(filmstrip.clientWidth / ITEM_WIDTH) + 2 * OVERSCAN_COUNT;
  for (const [index, { button }] of items) {
    if (index >= start && index < stop) continue;
    button.remove();
    items.delete(index);
  }
  for (const summary of documents.slice(start, stop)) {
    if (!items.has(summary.index)) items.set(summary.index, createItem(summary));
    const { button } = items.get(summary.index);
    button.ariaCurrent = String(summary.index === state.index);
    button.ariaLabel = summary.name + (summary.hasUnsavedWork ? " (unsaved)" : "");
    button.classList.toggle("is-unsaved", summary.hasUnsavedWork);
  }
  if (!isLoading) loadThumbnails();
}

/** One at a time and only while the stage is idle, because each needs a whole image to be decoded. */
async function loadThumbnails() {
  isLoading = true;
  while (true) {
    const entry = [...items].find(([index, item]) => item.revision !== state.documents[index].revision);
    if (!entry) break;
    if (getElement("stage").ariaBusy === "true") {
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
      continue;
    }
    const [index, item] = entry;
    item.revision = state.documents[index].revision;
    const src = `api/documents/${index}/thumbnail?revision=${item.revision}`;
    const image = createElement("img", { src, alt: "", draggable: false });
    // An unreadable file keeps its name, and opening it shows the reason.
    await image.decode().then(
      () => item.button.replaceChildren(image),
      () => {},
    );
  }
  isLoading = false;
}

filmstrip.addEventListener("scroll", () => renderFilmstrip());
filmstrip.addEventListener("wheel", (event) => filmstrip.scrollBy(event.deltaY, 0), { passive: true });
addEventListener("resize", () => renderFilmstrip());
subscribe(renderFilmstrip);
