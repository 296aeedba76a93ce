// Messages, and the progress of slow operations.

import { getJson } from "./api.js";
import { getElement } from "./dom.js";

const TOAST_TIMEOUT_MS = 4000;
const PROGRESS_DELAY_MS = 400;
const PROGRESS_POLL_INTERVAL_MS = 300;

const toast = getElement("toast");
const progressBar = getElement("progress-bar");
const activeOperations = new Set();
let toastTimer;
let progressTimer;

/** `action` is an optional `{label, run}` button. */
export function showToast(text, { isError = false, isPersistent = isError, action } = {}) {
  clearTimeout(toastTimer);
  toast.hidden = false;
  toast.classList.toggle("is-error", isError);
  getElement("toast-text").textContent = text;
  Object.assign(getElement("toast-action"), {
    hidden: !action,
    textContent: action?.label,
    onclick: action?.run,
  });
  if (!isPersistent) toastTimer = setTimeout(hideToast, TOAST_TIMEOUT_MS);
}

export function hideToast() {
  toast.hidden = true;
}

export function showError(error) {
  if (error.name !== "AbortError") showToast(error.message, { isError: true, action: error.action });
}

/** Await `operation()`, and show `label` or the progress of a download if that takes long. */
export async function trackProgress(label, operation) {
  const entry = { label };
  activeOperations.add(entry);
  progressTimer ??= setTimeout(pollProgress, PROGRESS_DELAY_MS);
  try {
    return await operation();
  } finally {
    activeOperations.delete(entry);
    if (!activeOperations.size) {
      clearTimeout(progressTimer);
      progressTimer = undefined;
      getElement("progress").hidden = true;
    }
  }
}

async function pollProgress() {
  const timer = progressTimer;
  if (getElement("progress").hidden) renderProgress({});
  const download = await getJson("progress").catch(() => ({}));
  if (timer !== progressTimer) return;
  renderProgress(download);
  progressTimer = setTimeout(pollProgress, PROGRESS_POLL_INTERVAL_MS);
}

function renderProgress({ description, completed, total }) {
  const toMegabytes = (bytes) => Math.round(bytes / 1e6);
  const text = description
    ? `${description}: ${toMegabytes(completed)}${total ? ` of ${toMegabytes(total)}` : ""} MB`
    : `${[...activeOperations].at(-1).label}…`;
  if (getElement("progress-text").textContent !== text) getElement("progress-text").textContent = text;
  Object.assign(progressBar, { hidden: !total, value: total ? completed / total : 0 });
  getElement("progress").hidden = false;
}

getElement("toast-close").addEventListener("click", hideToast);
