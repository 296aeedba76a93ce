// What each tool does with a pointer. Points are in image pixels.

import { camera } from "./camera.js";
import { clamp } from "./dom.js";
import { state, subscribe, updateState } from "./store.js";
import { runEdit, runSelection } from "./tasks.js";
import { hideStroke, showStroke } from "./viewport.js";

const MAX_CLICK_DISTANCE = 6; // in CSS pixels
const MAX_POINT_COUNT = 20000;
const MAX_DIAMETER = 10000;

/** The stroke being drawn. That of the line tool continues across clicks. */
let activeStroke = null;
let previousEndPoint = null;

const getSizeField = () => (state.tool === "line" ? "lineSize" : "brushSize");
const getLongSide = () => Math.max(state.photo.width, state.photo.height);
const measureDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) * camera.scale;

export const hasSize = () => ["brush", "eraser", "line"].includes(state.tool);
export const getMaxDiameter = () => clamp(Math.round(getLongSide() / 3), 2, MAX_DIAMETER);
export const getDiameter = () =>
  clamp(Math.round(state[getSizeField()] * getLongSide()), 1, getMaxDiameter());

export function setDiameter(diameter) {
  updateState({ [getSizeField()]: clamp(diameter, 1, getMaxDiameter()) / getLongSide() });
}

export function stepDiameter(direction) {
  const diameter = getDiameter();
  setDiameter(direction > 0 ? Math.ceil(diameter * 1.15) : Math.floor(diameter / 1.15));
}

/** Return the `{move, release}` handlers of a press at `point`, or null if the tool ignores it. */
export function pressTool(point, { isSecondary, isPenEraser, isShiftPressed }) {
  if (state.tool === "select") return pressSelect(point, isSecondary);
  if (state.tool === "line") return pressLine(point);
  if (!hasSize()) return null;
  const points = isShiftPressed && previousEndPoint ? [previousEndPoint, point] : [point];
  const stroke = startStroke(points, state.tool === "eraser" || isSecondary || isPenEraser);
  return {
    move(nextPoint) {
      if (stroke !== activeStroke || points.length >= MAX_POINT_COUNT) return;
      if (measureDistance(nextPoint, points.at(-1)) >= 1) points.push(nextPoint);
      showStroke(stroke);
    },
    release: submitStroke,
  };
}

/** The last point of an unfinished line follows the pointer. */
export function hoverTool(point) {
  if (state.tool !== "line" || !activeStroke) return;
  activeStroke.points[activeStroke.points.length - 1] = point;
  showStroke(activeStroke);
}

/** Return whether there was an unfinished line. */
export function finishLine() {
  if (state.tool !== "line" || !activeStroke) return false;
  activeStroke.points.pop();
  if (activeStroke.points.length > 1) submitStroke();
  else cancelStroke();
  return true;
}

/** Return whether there was an unfinished stroke. */
export function cancelStroke() {
  const stroke = activeStroke;
  activeStroke = null;
  if (stroke) hideStroke(stroke);
  return stroke !== null;
}

function pressSelect(point, isSecondary) {
  const [x, y] = point.map(Math.floor);
  if (x < 0 || y < 0 || x >= state.photo.width || y >= state.photo.height) return null;
  const subtract = isSecondary || state.isSubtracting;
  return { move() {}, release: () => runSelection("select-point", { x, y, subtract }) };
}

/** A drag draws one segment. Clicks add vertices, and a second click on the last vertex finishes. */
function pressLine(point) {
  const isFirstPress = !activeStroke;
  const stroke = activeStroke ?? startStroke([point, point], false);
  const { points } = stroke;
  hoverTool(point);
  return {
    move: hoverTool,
    release() {
      if (stroke !== activeStroke) return;
      const hasMoved = measureDistance(points.at(-1), points.at(-2)) > MAX_CLICK_DISTANCE;
      if (isFirstPress && hasMoved) submitStroke();
      else if (hasMoved) points.push(points.at(-1));
      else if (!isFirstPress) finishLine();
    },
  };
}

function startStroke(points, isErasing) {
  activeStroke = { points, isErasing, diameter: getDiameter(), index: state.photo.index };
  showStroke(activeStroke);
  return activeStroke;
}

async function submitStroke() {
  const stroke = activeStroke;
  if (!stroke) return;
  activeStroke = null;
  previousEndPoint = stroke.points.at(-1);
  await runEdit("Removing", stroke.isErasing ? "erase" : "paint", {
    points: stroke.points.map((point) => point.map((value) => Math.round(value * 16) / 16)),
    diameter: stroke.diameter,
    removeOnRelease: state.removeOnRelease,
  });
  stroke.isAnswered = true;
  if (state.photo?.index === stroke.index) showStroke(stroke);
}

let displayedIndex;
subscribe((changes) => {
  if (!("tool" in changes) && state.photo?.index === displayedIndex) return;
  displayedIndex = state.photo?.index;
  previousEndPoint = null;
  cancelStroke();
});
