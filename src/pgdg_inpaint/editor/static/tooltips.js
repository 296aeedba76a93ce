// The tooltip of a hovered or keyboard-focused control: its label and its shortcut.

import { COMMANDS } from "./commands.js";
import { clamp, getElement } from "./dom.js";
import { createKeyElement } from "./shortcuts.js";

const DELAY_MS = 350;
const GAP = 10;

const tooltip = getElement("tooltip");
let currentControl = null;
let timer;

function setTooltipControl(control) {
  if (control === currentControl) return;
  const delay = tooltip.hidden ? DELAY_MS : 0;
  currentControl = control;
  tooltip.hidden = true;
  clearTimeout(timer);
  if (control) timer = setTimeout(showTooltip, delay, control);
}

function showTooltip(control) {
  const { label, keys } = COMMANDS[control.dataset.command] ?? { label: control.ariaLabel, keys: [] };
  tooltip.replaceChildren(label, ...keys.slice(0, 1).map(createKeyElement));
  tooltip.hidden = false;
  const box = control.getBoundingClientRect();
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  let left = box.left + (box.width - width) / 2;
  let top = box.top < innerHeight / 2 ? box.bottom + GAP : box.top - height - GAP;
  if (control.closest("#tools")) [left, top] = [box.right + GAP + 4, box.top + (box.height - height) / 2];
  Object.assign(tooltip.style, { left: `${clamp(left, GAP, innerWidth - width - GAP)}px`, top: `${top}px` });
}

const findControl = (event) => event.target.closest("[data-command], .thumbnail");

addEventListener("pointerover", (event) =>
  setTooltipControl(event.pointerType === "touch" ? null : findControl(event)),
);
addEventListener("focusin", (event) =>
  setTooltipControl(event.target.matches(":focus-visible") ? findControl(event) : null),
);
for (const type of ["pointerdown", "keydown"]) addEventListener(type, () => setTooltipControl(null));
document.documentElement.addEventListener("pointerleave", () => setTooltipControl(null));
