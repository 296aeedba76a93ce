// Draws the photo, the pending mask and the strokes that the server has not answered yet.

import { intersectBoxes, mergeBoxes, padBox, toDeviceBox, toRectangle } from "./boxes.js";
import { camera, getZoom, subscribeToCamera, toImagePoint, toStagePoint } from "./camera.js";
import { createElement, getElement } from "./dom.js";
import { showError, trackProgress } from "./notifications.js";
import { state, subscribe } from "./store.js";
import { CONTEXT_OPTIONS, TileLayer } from "./tile_layer.js";

const MASK_COLOR = "rgb(255 45 130)";
const MIN_PIXELATED_ZOOM = 3;
const CHECKER_SIZE = 8;
const EVERYWHERE = [-Infinity, -Infinity, Infinity, Infinity];

const stage = getElement("stage");
const imageContext = getElement("image-canvas").getContext("2d", CONTEXT_OPTIONS);
const maskContext = getElement("mask-canvas").getContext("2d", CONTEXT_OPTIONS);
const checkerPattern = createCheckerPattern();

/** `{points, diameter, isErasing, isAnswered}` in image pixels. */
const strokes = new Set();
let layers = null;
let displayedPhoto = null;
let frameRequest = null;
/** The part of each canvas to draw again, in image pixels. A browser without a GPU composites only that. */
const dirtyBoxes = { image: null, mask: null };
let drawnStrokesBox = null;
let finishLoading = null;

export function showStroke(stroke) {
  strokes.add(stroke);
  requestFrame();
}

export function hideStroke(stroke) {
  strokes.delete(stroke);
  requestFrame();
}

function requestFrame() {
  stage.ariaBusy = "true";
  if (frameRequest === null) frameRequest = requestAnimationFrame(drawFrame);
}

function invalidateCanvas(name, box) {
  dirtyBoxes[name] = mergeBoxes(dirtyBoxes[name], box);
  requestFrame();
}

function requestFullFrame() {
  for (const name of ["image", "mask"]) invalidateCanvas(name, EVERYWHERE);
}

function synchronizeLayers(photo) {
  const previous = displayedPhoto;
  displayedPhoto = photo;
  if (photo?.index !== previous?.index) {
    for (const layer of Object.values(layers ?? {})) layer.cancelRequests();
    const createLayer = (name, canvasName) =>
      new TileLayer(name, photo, { onLoad: (box) => invalidateCanvas(canvasName, box), onError: showError });
    layers = photo && {
      image: createLayer("image", "image"),
      original: createLayer("original", "image"),
      mask: createLayer("mask", "mask"),
    };
    strokes.clear();
    requestFullFrame();
  } else if (photo && photo.revision !== previous.revision) {
    // If another page made a change, its boxes are unknown.
    const isNextRevision = photo.changes && photo.revision === previous.revision + 1;
    for (const name of ["image", "mask"]) {
      layers[name].invalidateBoxes(
        isNextRevision ? photo.changes[name] : [[0, 0, photo.width, photo.height]],
      );
    }
  }
  if (layers) layers.mask.isEmpty = !photo.hasPendingMask;
}

function drawFrame() {
  frameRequest = null;
  const view = {
    zoom: getZoom(),
    origin: [camera.x, camera.y].map((value) => Math.round(value * devicePixelRatio)),
    level: Math.max(Math.floor(0.05 - Math.log2(getZoom())), 0),
    box: [...toImagePoint([0, 0]), ...toImagePoint([stage.clientWidth, stage.clientHeight])],
  };
  updateStrokes();
  if (dirtyBoxes.image) drawClipped(imageContext, view, dirtyBoxes.image, drawImage);
  if (dirtyBoxes.mask) drawClipped(maskContext, view, dirtyBoxes.mask, drawMask);
  dirtyBoxes.image = dirtyBoxes.mask = null;
  drawMarkers();
  const isSettled = Object.values(layers ?? {}).every((layer) => layer.isSettled);
  stage.ariaBusy = String(state.taskCount > 0 || !isSettled);
  trackLoading(!isSettled && !state.taskCount);
}

function trackLoading(isLoading) {
  if (!isLoading) {
    finishLoading?.();
    finishLoading = null;
  } else if (!finishLoading) {
    const { promise, resolve } = Promise.withResolvers();
    finishLoading = resolve;
    trackProgress("Loading", () => promise);
  }
}

/** Drop the finished strokes, and mark where any stroke was or is for drawing. */
function updateStrokes() {
  dirtyBoxes.mask = mergeBoxes(dirtyBoxes.mask, drawnStrokesBox);
  drawnStrokesBox = null;
  for (const stroke of strokes) {
    // An answered stroke stays until its result is drawn, so that the removed object does not flash.
    if (stroke.isAnswered && layers.image.isSettled && layers.mask.isSettled) {
      strokes.delete(stroke);
      continue;
    }
    const box = stroke.points.map((point) => [...point, ...point]).reduce(mergeBoxes);
    drawnStrokesBox = mergeBoxes(drawnStrokesBox, padBox(box, stroke.diameter / 2));
  }
  dirtyBoxes.mask = mergeBoxes(dirtyBoxes.mask, drawnStrokesBox);
}

/** Clear `dirtyBox`, and call `draw` with drawing limited to the photo's part of it. */
function drawClipped(context, view, dirtyBox, draw) {
  const [width, height] = [stage.clientWidth, stage.clientHeight].map((size) =>
    Math.round(size * devicePixelRatio),
  );
  const isResized = context.canvas.width !== width || context.canvas.height !== height;
  if (isResized) Object.assign(context.canvas, { width, height });
  const dirtyPixels = padBox(toDeviceBox(isResized ? EVERYWHERE : dirtyBox, view), 2);
  const box = intersectBoxes(dirtyPixels, [0, 0, width, height]);
  if (!box) return;
  context.clearRect(...toRectangle(box));
  if (!layers) return;
  const photoBox = toDeviceBox([0, 0, state.photo.width, state.photo.height], view);
  context.save();
  context.beginPath();
  context.rect(...toRectangle(intersectBoxes(box, photoBox) ?? [0, 0, 0, 0]));
  context.clip();
  context.imageSmoothingEnabled = view.zoom < MIN_PIXELATED_ZOOM;
  draw(context, view);
  context.restore();
}

function drawImage(context, view) {
  if (!state.isComparing) layers.original.cancelRequests();
  layers[state.isComparing ? "original" : "image"].draw(context, view, layers.image);
  if (state.photo.hasAlpha) {
    context.globalCompositeOperation = "destination-over";
    context.fillStyle = checkerPattern;
    context.fillRect(0, 0, context.canvas.width, context.canvas.height);
  }
}

function drawMask(context, view) {
  context.canvas.hidden = state.isComparing;
  layers.mask.draw(context, view);
  context.setTransform(view.zoom, 0, 0, view.zoom, ...view.origin);
  Object.assign(context, { strokeStyle: MASK_COLOR, lineCap: "round", lineJoin: "round" });
  for (const stroke of strokes) {
    context.globalCompositeOperation = stroke.isErasing ? "destination-out" : "source-over";
    context.lineWidth = stroke.diameter;
    context.beginPath();
    // Browsers draw no caps for a path of length zero.
    context.moveTo(stroke.points[0][0] + 0.01, stroke.points[0][1]);
    for (const point of stroke.points) context.lineTo(...point);
    context.stroke();
  }
}

function drawMarkers() {
  const createMarkers = (points, className) =>
    points.map(([x, y]) => {
      const marker = createElement("div", { className });
      const [left, top] = toStagePoint([x + 0.5, y + 0.5]);
      Object.assign(marker.style, { left: `${left}px`, top: `${top}px` });
      return marker;
    });
  const photo = state.tool === "select" && !state.isComparing ? state.photo : null;
  getElement("markers").replaceChildren(
    ...createMarkers(photo?.positivePoints ?? [], "marker"),
    ...createMarkers(photo?.negativePoints ?? [], "marker is-negative"),
  );
}

function createCheckerPattern() {
  const context = new OffscreenCanvas(2 * CHECKER_SIZE, 2 * CHECKER_SIZE).getContext("2d");
  context.fillStyle = "#ffffff";
  context.fillRect(0, 0, 2 * CHECKER_SIZE, 2 * CHECKER_SIZE);
  context.fillStyle = "#d4d4d4";
  for (const offset of [0, CHECKER_SIZE]) context.fillRect(offset, offset, CHECKER_SIZE, CHECKER_SIZE);
  return imageContext.createPattern(context.canvas, "repeat");
}

subscribe((changes) => {
  synchronizeLayers(state.photo);
  if ("isComparing" in changes) requestFullFrame();
  else requestFrame();
});
subscribeToCamera(requestFullFrame);
