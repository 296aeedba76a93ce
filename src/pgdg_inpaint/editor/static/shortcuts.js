// Keyboard input, and the dialog that lists the shortcuts.

import { COMMAND_GROUPS, COMMANDS } from "./commands.js";
import { createElement, getElement } from "./dom.js";

const IS_APPLE = /Mac|iPad|iPhone/.test(navigator.platform);
const KEY_LABELS = { ArrowLeft: "←", ArrowRight: "→", Escape: "Esc" };
const REPEATING_KEYS = /^(Shift\+)?Arrow|[[\]+=-]$|^Ctrl.*[ZY]$/;
/** The keys that a focused control handles itself. */
const CONTROL_KEYS = {
  button: /^(Enter|Space)$/,
  checkbox: /^Space$/,
  range: /Arrow/,
  submit: /^(Enter|Space)$/,
};

const GESTURES = {
  Tools: [
    ["Subtract, or erase", "Alt+click"],
    ["Brush a straight segment", "Shift+click"],
  ],
  View: [
    ["Pan", "Shift+arrows"],
    ["Zoom", "Wheel or pinch"],
  ],
};

const commandsByKey = new Map(
  Object.values(COMMANDS).flatMap((command) => command.keys.map((key) => [key, command])),
);
/** The hold command that each physical key started. */
const heldCommands = new Map();

export function createKeyElement(key) {
  const label = KEY_LABELS[key] ?? key;
  return createElement("kbd", {}, IS_APPLE ? label.replace("Ctrl+", "⌘").replace("Alt+", "⌥") : label);
}

function describeKey(event) {
  // On a layout without Latin letters, the physical key identifies a shortcut.
  const isNonLatin =
    /^\p{L}$/u.test(event.key) && !/^[a-z]$/i.test(event.key) && event.code.startsWith("Key");
  const character = isNonLatin ? event.code.slice(3) : event.key;
  const key = character === " " ? "Space" : character.length === 1 ? character.toUpperCase() : character;
  // Shift and AltGr are part of typing a symbol, such as "?" or "[".
  const isSymbol = !/^[A-Z]/.test(key);
  const hasControl = (event.ctrlKey || event.metaKey) && !event.altKey;
  const modifiers = [
    hasControl && "Ctrl",
    !isSymbol && event.altKey && "Alt",
    !isSymbol && event.shiftKey && "Shift",
  ];
  return [...modifiers.filter(Boolean), key].join("+");
}

function handleKeyDown(event) {
  const key = describeKey(event);
  const command = commandsByKey.get(key);
  const isFileCommand = command === COMMANDS.save || command === COMMANDS.open;
  if (isFileCommand) event.preventDefault();
  if (!command || event.defaultPrevented !== isFileCommand || document.querySelector("dialog[open]")) return;
  if (event.target.type === "text" && !isFileCommand) {
    if (key === "Escape") getElement("stage").focus();
    return;
  }
  if (CONTROL_KEYS[event.target.type]?.test(key)) return;
  event.preventDefault();
  if (!command.isEnabled(true) || (event.repeat && !REPEATING_KEYS.test(key))) return;
  if (command.release) heldCommands.set(event.code, command);
  command.run();
}

function releaseKey(code) {
  heldCommands.get(code)?.release();
  heldCommands.delete(code);
}

for (const [title, commands] of Object.entries(COMMAND_GROUPS)) {
  const shortcuts = Object.values(commands)
    .filter((command) => command.keys.length && !command.isUnlisted)
    .map((command) => [command.label, command.keys[0]]);
  const rows = [...shortcuts, ...(GESTURES[title] ?? [])].map(([label, key]) =>
    createElement("div", { className: "shortcut" }, label, createKeyElement(key)),
  );
  getElement("shortcut-groups").append(createElement("section", {}, createElement("h3", {}, title), ...rows));
}

addEventListener("keydown", handleKeyDown);
addEventListener("keyup", (event) => releaseKey(event.code));
addEventListener("blur", () => [...heldCommands.keys()].forEach(releaseKey));
