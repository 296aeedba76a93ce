// Connects the header, the tool buttons, the dock and the settings to the state.

import { getZoom, subscribeToCamera } from "./camera.js";
import { COMMANDS } from "./commands.js";
import { createElement, getElement } from "./dom.js";
import { state, subscribe, updateState } from "./store.js";
import { runSelection } from "./tasks.js";
import { getDiameter, getMaxDiameter, setDiameter } from "./tools.js";

const COLOR_LABELS = { cmyk: "CMYK", gray: "gray" };
const SETTINGS = ["model", "grow", "theme"];

const commandButtons = [...document.querySelectorAll("[data-command]")];
const sizeInput = getElement("size");

function bindCommand(button) {
  const command = COMMANDS[button.dataset.command];
  if (!button.textContent) button.ariaLabel = command.label;
  if (command.keys.length) button.ariaKeyShortcuts = command.keys[0].replace("Ctrl", "Control");
  if (!command.release) {
    button.addEventListener("click", () => command.run());
    return;
  }
  button.addEventListener("pointerdown", () => button.disabled || command.run());
  button.addEventListener("keydown", (event) => [" ", "Enter"].includes(event.key) && command.run());
  button.addEventListener("contextmenu", (event) => event.preventDefault());
  for (const type of ["pointerup", "pointerleave", "keyup", "blur"])
    button.addEventListener(type, command.release);
}

function renderHeader() {
  const { photo } = state;
  const name = photo?.name ?? state.documents?.[state.index]?.name;
  document.title = name ? `${photo?.hasUnsavedWork ? "• " : ""}${name} – pgdg-inpaint` : "pgdg-inpaint";
  getElement("file-name").textContent = name ?? "pgdg-inpaint";
  getElement("file-details").textContent = photo ? describePhoto(photo) : "";
  getElement("save").textContent = photo?.isEdited && !photo.hasUnsavedPixels ? "Saved" : "Save";
  getElement("save").classList.toggle("primary", Boolean(photo?.hasUnsavedPixels));
}

function describePhoto({ width, height, format, bits, color, index }) {
  const position = state.documents.length > 1 && `${index + 1} of ${state.documents.length}`;
  const encoding = [bits > 8 && `${bits}-bit`, COLOR_LABELS[color], format].filter(Boolean).join(" ");
  return [`${width} × ${height}`, encoding, position].filter(Boolean).join(" · ");
}

function renderDock() {
  for (const element of document.querySelectorAll("[data-tools]")) {
    element.hidden = !element.dataset.tools.split(" ").includes(state.tool);
  }
  getElement("mask-actions").hidden = !state.photo?.hasPendingMask;
  getElement("remove-on-release").checked = state.removeOnRelease;
  if (!state.photo) return;
  // The slider is logarithmic, and keeps its position between two values that round to the same diameter.
  if (Math.round(getMaxDiameter() ** sizeInput.value) !== getDiameter()) {
    sizeInput.value = Math.log(getDiameter()) / Math.log(getMaxDiameter());
  }
  sizeInput.style.setProperty("--position", `${sizeInput.value * 100}%`);
  sizeInput.ariaValueText = getElement("size-value").textContent = `${getDiameter()} px`;
}

function renderControls(changes) {
  document.documentElement.dataset.theme = state.theme;
  document.body.classList.toggle("has-image", state.photo !== null);
  getElement("welcome").hidden = state.documents?.length !== 0;
  getElement("original-label").hidden = !state.isComparing;
  if (changes.models) {
    const createOption = (value) =>
      createElement("option", { value }, value.split(/[/\\]/).slice(-2).join("/"));
    getElement("model").replaceChildren(...state.models.map(createOption));
  }
  for (const name of SETTINGS) getElement(name).value = state[name];
  for (const button of commandButtons) {
    const command = COMMANDS[button.dataset.command];
    button.disabled = !command.isEnabled();
    if (command.isPressed) button.ariaPressed = String(command.isPressed());
  }
  renderHeader();
  renderDock();
  if (changes.tool === "text") getElement("text-query").focus();
}

commandButtons.forEach(bindCommand);
for (const name of SETTINGS) {
  getElement(name).addEventListener("change", (event) => updateState({ [name]: event.target.value }));
}
for (const button of document.querySelectorAll("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}
sizeInput.addEventListener("input", () => setDiameter(Math.round(getMaxDiameter() ** sizeInput.value)));
getElement("remove-on-release").addEventListener("change", (event) =>
  updateState({ removeOnRelease: event.target.checked }),
);
getElement("text-form").addEventListener("submit", (event) => {
  event.preventDefault();
  getElement("stage").focus();
  runSelection("select-text", { text: getElement("text-query").value });
});
// A clicked control gives up the focus, so that Space and Enter remain shortcuts.
addEventListener(
  "click",
  (event) => {
    if (event.detail && !event.target.closest("dialog, [type=text]")) {
      getElement("stage").focus();
      setTimeout(() => document.activeElement.type === "checkbox" && getElement("stage").focus());
    }
  },
  { capture: true },
);
subscribe(renderControls);
subscribeToCamera(() => {
  getElement("zoom-level").textContent = `${Math.round(getZoom() * 100)}%`;
});
