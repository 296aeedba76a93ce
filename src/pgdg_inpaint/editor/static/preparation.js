// Loads models and computes the selection embedding while the user is idle.

import { postAction } from "./api.js";
import { getElement } from "./dom.js";
import { showError, trackProgress } from "./notifications.js";
import { state, subscribe } from "./store.js";

const MODEL_DELAY_MS = 50;
const EMBEDDING_DELAY_MS = 1000;

let timers = [];
let loadedModel = null;
let encodedIndex = null;
let encodedRevision = null;
let preparationRequest = null;

const isSelecting = () => state.tool === "select" || state.tool === "text";

function scheduleWhenIdle(delay, callback) {
  const run = () =>
    getElement("stage").ariaBusy === "true" ? scheduleWhenIdle(delay, callback) : callback();
  timers.push(setTimeout(run, delay));
}

function loadModel() {
  loadedModel = state.model;
  postAction(state.photo.index, "load-model", { model: state.model }).catch(showError);
}

/** Only a selection tool may start a download. Without one, a cached model is used, once for each photo. */
function computeEmbedding() {
  const { index, revision } = state.photo;
  const allowDownload = isSelecting();
  encodedIndex = index;
  encodedRevision = allowDownload ? revision : null;
  preparationRequest?.abort();
  preparationRequest = new AbortController();
  const request = postAction(index, "prepare-selection", { allowDownload }, preparationRequest.signal);
  if (allowDownload) trackProgress("Preparing the selection", () => request).catch(showError);
  else request.catch(() => {}); // reported if the user chooses a selection tool
}

subscribe((changes) => {
  timers.forEach(clearTimeout);
  timers = [];
  if ("tool" in changes && !isSelecting()) {
    preparationRequest?.abort();
    encodedRevision = null;
  }
  if (!state.photo || state.taskCount) return;
  if (loadedModel !== state.model) scheduleWhenIdle(MODEL_DELAY_MS, loadModel);
  if (encodedIndex !== state.photo.index || (isSelecting() && encodedRevision !== state.photo.revision)) {
    scheduleWhenIdle(isSelecting() ? MODEL_DELAY_MS : EMBEDDING_DELAY_MS, computeEmbedding);
  }
});
