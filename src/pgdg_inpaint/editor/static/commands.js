// Every command, with its label and shortcuts. Buttons, tooltips, keys and the shortcuts dialog use this table.

import { showBatchDialog } from "./batch_dialog.js";
import { camera, fitImage, panBy, zoomBy, zoomToActualSize } from "./camera.js";
import { getElement, showDialog } from "./dom.js";
import { saveImage } from "./files.js";
import { state, updateState } from "./store.js";
import { cancelSelection, openDocument, runEdit } from "./tasks.js";
import { cancelStroke, finishLine, stepDiameter } from "./tools.js";

const ZOOM_STEP = Math.SQRT2;
const PAN_STEP = 120;

/** `isEnabled` is by default whether a photo is open. A `hold` command is active while it is pressed. */
const defineCommand = (label, keys, run, options = {}) => ({
  label,
  keys,
  run,
  isEnabled: () => state.photo !== null,
  ...options,
});

const ALWAYS_ENABLED = { isEnabled: () => true };
/** A queued task may set `field`, and the server ignores a command that does not apply. */
const requireField = (field) => ({
  isEnabled: (isKey) => state.photo && (state.photo[field] || (isKey && state.taskCount > 0)),
});

const defineTool = (tool, label, key) =>
  defineCommand(label, [key], () => updateState({ tool }), { isPressed: () => state.tool === tool });
const defineHold = (field, label, key, options) =>
  defineCommand(label, [key], () => updateState({ [field]: true }), {
    release: () => state[field] && updateState({ [field]: false }),
    isPressed: () => state[field],
    ...options,
  });
const defineClickMode = (isSubtracting, label) =>
  defineCommand(label, [], () => updateState({ isSubtracting }), {
    isPressed: () => state.isSubtracting === isSubtracting,
  });
const defineDetector = (kind, label) =>
  defineCommand(label, [], () => runEdit(`Looking for ${kind}`, "detect", { kind }));
const definePan = (key, x, y) =>
  defineCommand("Pan", [`Shift+${key}`], () => panBy(x * PAN_STEP, y * PAN_STEP), { isUnlisted: true });
const defineDialog = (name, label, key) =>
  defineCommand(label, [key], () => showDialog(getElement(`${name}-dialog`)), ALWAYS_ENABLED);

function confirmInput() {
  if (!finishLine() && requireField("hasPendingMask").isEnabled(true)) runEdit("Removing", "remove");
}

function cancelInput() {
  if (!cancelStroke() && !cancelSelection() && state.photo.hasPendingMask) runEdit("Clearing", "clear");
}

export const COMMAND_GROUPS = {
  Tools: {
    brush: defineTool("brush", "Brush", "B"),
    eraser: defineTool("eraser", "Erase from the mask", "E"),
    line: defineTool("line", "Straight lines", "L"),
    select: defineTool("select", "Select by click", "S"),
    text: defineTool("text", "Select by text", "T"),
    detect: defineTool("detect", "Find dust, scratches or text", "D"),
    pan: defineTool("pan", "Pan", "H"),
    decreaseSize: defineCommand("Smaller brush", ["["], () => stepDiameter(-1)),
    increaseSize: defineCommand("Larger brush", ["]"], () => stepDiameter(1)),
    toggleMode: defineCommand("Remove on release, or build a mask", ["M"], () =>
      updateState({ removeOnRelease: !state.removeOnRelease }),
    ),
    addObjects: defineClickMode(false, "Clicks add to the selection"),
    subtractObjects: defineClickMode(true, "Clicks subtract, as does Alt+click"),
    detectDust: defineDetector("dust", "Mark dust spots"),
    detectScratches: defineDetector("scratches", "Mark scratches"),
    detectText: defineDetector("text", "Mark overlaid text"),
  },
  Editing: {
    remove: defineCommand("Remove what is marked", ["Enter"], confirmInput),
    clearMask: defineCommand("Cancel, or clear the mask", ["Escape"], cancelInput),
    invertMask: defineCommand("Invert the mask", [], () => runEdit("Inverting", "invert")),
    undo: defineCommand(
      "Undo",
      ["Ctrl+Z"],
      () => cancelStroke() || runEdit("Undoing", "undo"),
      requireField("canUndo"),
    ),
    redo: defineCommand(
      "Redo",
      ["Ctrl+Shift+Z", "Ctrl+Y"],
      () => runEdit("Redoing", "redo"),
      requireField("canRedo"),
    ),
    retry: defineCommand(
      "Try again with a new seed",
      ["R"],
      () => runEdit("Removing", "retry"),
      requireField("isEdited"),
    ),
    compare: defineHold("isComparing", "Hold to see the original", "C", requireField("isEdited")),
  },
  View: {
    zoomIn: defineCommand("Zoom in", ["+", "=", "Ctrl++", "Ctrl+="], () => zoomBy(ZOOM_STEP)),
    zoomOut: defineCommand("Zoom out", ["-", "Ctrl+-"], () => zoomBy(1 / ZOOM_STEP)),
    fit: defineCommand("Fit", ["0", "Ctrl+0"], fitImage),
    actualSize: defineCommand("Zoom to 100%", ["1"], zoomToActualSize),
    toggleZoom: defineCommand("Switch between fit and 100%", ["Z"], () =>
      camera.isFitted ? zoomToActualSize() : fitImage(),
    ),
    holdPan: defineHold("isSpacePressed", "Hold to pan by dragging", "Space"),
    panLeft: definePan("ArrowLeft", 1, 0),
    panRight: definePan("ArrowRight", -1, 0),
    panUp: definePan("ArrowUp", 0, 1),
    panDown: definePan("ArrowDown", 0, -1),
  },
  Files: {
    open: defineCommand("Open a photo", ["Ctrl+O"], () => getElement("image-input").click(), ALWAYS_ENABLED),
    save: defineCommand("Save a copy", ["Ctrl+S"], saveImage, {
      isEnabled: (isKey) => state.photo && (isKey || state.photo.isEdited),
    }),
    previousPhoto: defineCommand(
      "Previous photo",
      ["ArrowLeft"],
      () => openDocument(state.index - 1),
      ALWAYS_ENABLED,
    ),
    nextPhoto: defineCommand(
      "Next photo",
      ["ArrowRight"],
      () => openDocument(state.index + 1),
      ALWAYS_ENABLED,
    ),
    showBatch: defineCommand("Masks and batch command", ["A"], showBatchDialog),
    showSettings: defineDialog("settings", "Model and settings", ","),
    showShortcuts: defineDialog("shortcuts", "Shortcuts", "?"),
  },
};

export const COMMANDS = Object.assign({}, ...Object.values(COMMAND_GROUPS));
