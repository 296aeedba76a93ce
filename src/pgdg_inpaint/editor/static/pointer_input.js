// Turns mouse, touch and pen input on the stage into tool presses, panning and zooming.

import { camera, panBy, subscribeToCamera, toImagePoint, zoomBy } from "./camera.js";
import { clamp, getElement } from "./dom.js";
import { state, subscribe } from "./store.js";
import { cancelStroke, getDiameter, hasSize, hoverTool, pressTool } from "./tools.js";

const MIDDLE_BUTTON = 1;
const SECONDARY_BUTTON = 2;
const PEN_ERASER_BUTTON = 5;
const WHEEL_LINE_HEIGHT = 33;

const stage = getElement("stage");
const brushCursor = getElement("brush-cursor");

/** The stage point of each pressed pointer. Two touches pan and zoom. */
const pressedPoints = new Map();
let pressedPointerType = null;
let toolGesture = null;
let isPanning = false;
let cursorPoint = null;

function getStagePoint(event) {
  const { left, top } = stage.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

function measurePressedPoints() {
  const [first, second = first] = pressedPoints.values();
  return {
    center: [(first[0] + second[0]) / 2, (first[1] + second[1]) / 2],
    distance: Math.hypot(first[0] - second[0], first[1] - second[1]),
  };
}

function handlePointerDown(event) {
  if (!state.photo) return;
  if (pressedPoints.size && event.pointerType !== pressedPointerType) {
    // A pen overrides the hand that rests on the screen.
    if (event.pointerType !== "pen") return;
    pressedPoints.clear();
    cancelGesture();
  }
  if (pressedPoints.size === 2) return;
  stage.setPointerCapture(event.pointerId);
  cursorPoint = getStagePoint(event);
  pressedPoints.set(event.pointerId, cursorPoint);
  pressedPointerType = event.pointerType;
  if (pressedPoints.size === 2) cancelGesture();
  else if (!state.isSpacePressed && event.button !== MIDDLE_BUTTON) {
    toolGesture = pressTool(toImagePoint(cursorPoint), {
      isSecondary: event.button === SECONDARY_BUTTON || event.altKey,
      isPenEraser: event.button === PEN_ERASER_BUTTON,
      isShiftPressed: event.shiftKey,
    });
  }
  isPanning = !toolGesture;
  renderCursor();
}

function handlePointerMove(event) {
  const isPressed = pressedPoints.has(event.pointerId);
  if (!state.photo || (pressedPoints.size && !isPressed)) return;
  cursorPoint = getStagePoint(event);
  if (!isPressed) hoverTool(toImagePoint(cursorPoint));
  else {
    const before = measurePressedPoints();
    pressedPoints.set(event.pointerId, cursorPoint);
    const after = measurePressedPoints();
    if (isPanning) panBy(after.center[0] - before.center[0], after.center[1] - before.center[1]);
    if (before.distance && after.distance) zoomBy(after.distance / before.distance, after.center);
    for (const sample of [...(event.getCoalescedEvents?.() ?? []), event]) {
      toolGesture?.move(toImagePoint(getStagePoint(sample)));
    }
  }
  renderCursor();
}

function handlePointerEnd(event) {
  if (!pressedPoints.delete(event.pointerId)) return;
  if (event.type === "pointercancel" || !state.photo) cancelGesture();
  toolGesture?.release();
  toolGesture = null;
  isPanning &&= pressedPoints.size > 0;
  renderCursor();
}

function cancelGesture() {
  if (toolGesture) cancelStroke();
  toolGesture = null;
}

function handleWheel(event) {
  event.preventDefault();
  if (!state.photo) return;
  const delta = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_LINE_HEIGHT);
  // A trackpad reports a pinch as small wheel movements with ctrlKey.
  const exponent = clamp(-delta * (event.ctrlKey ? 0.01 : 0.002), -0.3, 0.3);
  if (exponent) zoomBy(Math.exp(exponent), getStagePoint(event));
}

function renderCursor() {
  const toolCursor = hasSize() ? "size" : state.tool === "select" ? "point" : "grab";
  const cursor = isPanning ? "grabbing" : state.isSpacePressed ? "grab" : toolCursor;
  stage.dataset.cursor = state.photo ? cursor : "";
  // While the size is adjusted from the dock, the stage's center previews it.
  const isAdjusting = getElement("size").matches(":hover, :active, :focus-visible");
  const point = cursorPoint ?? (isAdjusting ? [stage.clientWidth / 2, stage.clientHeight / 2] : null);
  brushCursor.hidden = !point || stage.dataset.cursor !== "size";
  if (brushCursor.hidden) return;
  const size = `${getDiameter() * camera.scale}px`;
  Object.assign(brushCursor.style, {
    left: `${point[0]}px`,
    top: `${point[1]}px`,
    width: size,
    height: size,
  });
}

stage.addEventListener("pointerdown", handlePointerDown);
stage.addEventListener("pointermove", handlePointerMove);
stage.addEventListener("pointerup", handlePointerEnd);
stage.addEventListener("pointercancel", handlePointerEnd);
stage.addEventListener("wheel", handleWheel, { passive: false });
stage.addEventListener("contextmenu", (event) => event.preventDefault());
stage.addEventListener("pointerleave", () => {
  cursorPoint = null;
  renderCursor();
});
for (const type of ["pointerenter", "pointerleave", "blur"])
  getElement("size").addEventListener(type, renderCursor);
subscribe(renderCursor);
subscribeToCamera(renderCursor);
