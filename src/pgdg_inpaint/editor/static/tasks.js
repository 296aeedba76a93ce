// Runs requests that change a document, one at a time and in the order of the user's input.

import { getJson, postAction } from "./api.js";
import { hideToast, showError, showToast, trackProgress } from "./notifications.js";
import { state, updateState } from "./store.js";

let queue = Promise.resolve();
let runningSelection = null;

/** The promise resolves when `task` has finished, with undefined if it failed. */
export function enqueueTask(label, task, onError = showError) {
  hideToast();
  updateState({ taskCount: state.taskCount + 1 });
  queue = queue
    .then(() => trackProgress(label, task))
    .catch(onError)
    .finally(() => updateState({ taskCount: state.taskCount - 1 }));
  return queue;
}

/** Store the server's description of a document, and display it if it is the chosen one. */
export function receiveDocument(photo) {
  const { index, name, revision, isEdited, hasUnsavedWork } = photo;
  state.documents[index] = { index, name, revision, isEdited, hasUnsavedWork };
  updateState(index === state.index ? { photo } : {});
  return photo;
}

export function openDocument(index) {
  if (!state.documents[index]) return;
  updateState({ index });
  return enqueueTask("Opening", async () => {
    if (index !== state.index) return;
    try {
      receiveDocument(await getJson(`documents/${index}`));
    } catch (error) {
      updateState({ photo: null });
      throw error;
    }
  });
}

export function runEdit(label, action, parameters = {}, onError = undefined) {
  const { index } = state.photo;
  const request = { model: state.model, grow: state.grow, ...parameters };
  return enqueueTask(label, async () => receiveDocument(await postAction(index, action, request)), onError);
}

/** Like `runEdit`, but `cancelSelection` ends the wait, which may include a model download. */
export function runSelection(action, parameters) {
  const { index } = state.photo;
  return enqueueTask("Selecting", async () => {
    runningSelection = new AbortController();
    try {
      const { notes } = receiveDocument(await postAction(index, action, parameters, runningSelection.signal));
      if (notes?.length) showToast(`Note: ${notes.join("; ")}.`, { isPersistent: true });
    } catch (error) {
      if (error.name !== "AbortError") throw error;
      receiveDocument(await postAction(index, "cancel"));
    } finally {
      runningSelection = null;
    }
  });
}

/** Return whether a selection was running. */
export function cancelSelection() {
  runningSelection?.abort();
  return runningSelection !== null;
}
