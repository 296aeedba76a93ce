// The dialog that loads and saves masks, and shows the `fill` commands that apply them.

import { postAction, uploadFile } from "./api.js";
import { getElement, showDialog } from "./dom.js";
import { downloadFile, listenForFiles, saveFile } from "./files.js";
import { state } from "./store.js";
import { enqueueTask, receiveDocument, runEdit } from "./tasks.js";

const dialog = getElement("batch-dialog");

function showStatus(text, isError = false) {
  Object.assign(getElement("batch-status"), { textContent: text, className: isError ? "is-error" : "" });
}

const showFailure = (error) => showStatus(error.message, true);

export function showBatchDialog() {
  return enqueueTask("Opening", async () => {
    await renderCommands();
    showStatus("");
    getElement("download-mask").hidden = true;
    showDialog(dialog);
  });
}

async function renderCommands() {
  const { index, isEdited, hasPendingMask } = state.photo;
  const commands = await postAction(index, "commands", { model: state.model, grow: state.grow });
  const hasMask = isEdited || hasPendingMask;
  getElement("batch-empty").hidden = hasMask;
  getElement("batch-commands").hidden = !hasMask;
  getElement("save-mask").disabled = !hasMask;
  getElement("merge").hidden = hasPendingMask || commands.hasMixedModels || commands.removalCount < 2;
  getElement("mask-name").textContent = commands.maskName;
  getElement("image-command").textContent = commands.imageCommand;
  getElement("directory-command").textContent = commands.directoryCommand;
  getElement("batch-note").textContent = describeResult(commands);
}

function describeResult({ hasMixedModels, isExact, isMaskFileStale, maskName, removalCount }) {
  if (isMaskFileStale)
    return `${maskName} holds an earlier mask. Save the mask again before you run a command.`;
  if (isExact) return "For this photo, the command writes the same bytes as Save.";
  if (hasMixedModels) return "You used several models. The command fills the whole mask with only one.";
  if (state.photo.hasPendingMask) return "The mask includes what is marked and not yet removed.";
  return `You removed this in ${removalCount} steps. The command takes one pass, so its result differs in detail.`;
}

getElement("merge").addEventListener("click", async () => {
  showStatus("Removing…");
  if (await runEdit("Removing", "merge", {}, showFailure)) {
    await enqueueTask("Removing", () => renderCommands().then(() => showStatus("")), showFailure);
  }
});

getElement("save-mask").addEventListener("click", () => {
  showStatus("Saving…");
  const saveMask = async () => {
    const message = await saveFile(state.photo, "mask");
    await renderCommands();
    showStatus(message);
  };
  enqueueTask("Saving", saveMask, (error) => {
    showFailure(error);
    getElement("download-mask").hidden = state.photo.isUpload;
  });
});

getElement("download-mask").addEventListener("click", () => {
  enqueueTask("Saving", async () => showStatus(await downloadFile(state.photo.index, "mask")), showFailure);
});

getElement("load-mask").addEventListener("click", () => getElement("mask-input").click());

listenForFiles(getElement("mask-input"), ([file]) => {
  dialog.close();
  const path = `documents/${state.photo.index}/load-mask`;
  enqueueTask("Loading the mask", async () => receiveDocument(await uploadFile(path, file)));
});

for (const button of dialog.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", () => {
    const text = getElement(button.dataset.copy).textContent;
    navigator.clipboard.writeText(text).then(() => showStatus("Copied the command."), showFailure);
  });
}
