// Opening chosen, dropped and pasted files, and saving.

import { getJson, postAction, sendAction, uploadFile } from "./api.js";
import { createElement, getElement } from "./dom.js";
import { showError, showToast } from "./notifications.js";
import { state, updateState } from "./store.js";
import { enqueueTask, receiveDocument } from "./tasks.js";

const DOWNLOAD_URL_LIFETIME_MS = 60000;

/** Write `kind`, "image" or "mask", beside the original, or download it. Return a message. */
export async function saveFile({ index, isUpload }, kind) {
  if (isUpload) return downloadFile(index, kind);
  const { savedPath, notes } = receiveDocument(await postAction(index, `save-${kind}`));
  return formatMessage(`Saved ${savedPath}`, notes);
}

export function saveImage() {
  const { photo } = state;
  const report = (message) => showToast(message, { isPersistent: message.includes("\n") });
  const download = () => enqueueTask("Saving", async () => report(await downloadFile(photo.index, "image")));
  const offerDownload = (error) => {
    const canDownload = !photo.isUpload && state.documents[photo.index].isEdited;
    showError(Object.assign(error, { action: canDownload && { label: "Download instead", run: download } }));
  };
  return enqueueTask("Saving", async () => report(await saveFile(photo, "image")), offerDownload);
}

export async function downloadFile(index, kind) {
  const response = await sendAction(index, `export-${kind}`);
  const { name, notes } = JSON.parse(response.headers.get("X-File-Description"));
  const url = URL.createObjectURL(await response.blob());
  createElement("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), DOWNLOAD_URL_LIFETIME_MS);
  receiveDocument(await getJson(`documents/${index}`));
  return formatMessage(`Downloaded ${name}`, notes);
}

const formatMessage = (summary, notes) => [summary, ...notes.map((note) => `Note: ${note}.`)].join("\n");

function openFiles(files) {
  for (const file of files) {
    enqueueTask("Opening", async () => {
      const photo = await uploadFile("documents", file);
      updateState({ documents: (await getJson("workspace")).documents, index: photo.index, photo });
    });
  }
}

/** Call `listener` with the chosen files, even if they are the same as the last time. */
export function listenForFiles(input, listener) {
  input.addEventListener("change", () => {
    listener([...input.files]);
    input.value = "";
  });
}

const setDropTarget = (isActive) =>
  document.querySelector("main").classList.toggle("is-drop-target", isActive);

listenForFiles(getElement("image-input"), openFiles);
addEventListener("paste", (event) => openFiles(event.clipboardData.files));
addEventListener("dragover", (event) => {
  event.preventDefault();
  setDropTarget(event.dataTransfer.types.includes("Files"));
});
addEventListener("dragleave", () => setDropTarget(false));
addEventListener("drop", (event) => {
  event.preventDefault();
  setDropTarget(false);
  openFiles(event.dataTransfer.files);
});
addEventListener("beforeunload", (event) => {
  if (state.documents?.some((summary) => summary.hasUnsavedWork)) event.preventDefault();
});
