// Zoom and pan. Stage coordinates are CSS pixels from the stage's top left corner.

import { clamp, getElement } from "./dom.js";
import { state, subscribe } from "./store.js";

const MAX_ZOOM = 32;
const MAX_FIT_SCALE = 2;
const MARGIN = 16;

const stage = getElement("stage");
const listeners = [];

/** `scale` is CSS pixels per image pixel, and `x` and `y` are the stage coordinates of the image's corner. */
export const camera = { scale: 1, x: 0, y: 0, isFitted: true };

/** Device pixels per image pixel. */
export const getZoom = () => camera.scale * devicePixelRatio;
export const toImagePoint = ([x, y]) => [(x - camera.x) / camera.scale, (y - camera.y) / camera.scale];
export const toStagePoint = ([x, y]) => [x * camera.scale + camera.x, y * camera.scale + camera.y];

export function subscribeToCamera(listener) {
  listeners.push(listener);
}

export function fitImage() {
  if (!state.photo) return;
  const fitted = computeFit();
  moveCamera(fitted.scale, fitted.x, fitted.y, true);
}

export function zoomBy(factor, [x, y] = [stage.clientWidth / 2, stage.clientHeight / 2]) {
  const minimum = Math.min(computeFit().scale, 1 / devicePixelRatio) / 2;
  const scale = clamp(camera.scale * factor, minimum, MAX_ZOOM / devicePixelRatio);
  const ratio = scale / camera.scale;
  moveCamera(scale, x + (camera.x - x) * ratio, y + (camera.y - y) * ratio);
}

export const zoomToActualSize = () => zoomBy(1 / getZoom());

export function panBy(x, y) {
  moveCamera(camera.scale, camera.x + x, camera.y + y);
}

/** Center the image in the part of the stage that the tools and the dock leave free. */
function computeFit() {
  const { width, height } = state.photo;
  const panelSize = getElement("tools").offsetLeft + getElement("tools").offsetWidth;
  const freeWidth = Math.max(stage.clientWidth - panelSize - 2 * MARGIN, 1);
  const freeHeight = Math.max(stage.clientHeight - panelSize - 2 * MARGIN + 4, 1);
  const scale = Math.min(freeWidth / width, freeHeight / height, MAX_FIT_SCALE);
  const x = Math.max((stage.clientWidth - width * scale) / 2, panelSize + MARGIN);
  return { scale, x, y: MARGIN + (freeHeight - height * scale) / 2 };
}

/** Part of the image always stays on the stage. */
function moveCamera(scale, x, y, isFitted = false) {
  const limit = (position, imageSize, stageSize) => {
    const visibleSize = Math.min(imageSize * scale, stageSize / 4);
    return clamp(position, visibleSize - imageSize * scale, stageSize - visibleSize);
  };
  camera.x = limit(x, state.photo.width, stage.clientWidth);
  camera.y = limit(y, state.photo.height, stage.clientHeight);
  Object.assign(camera, { scale, isFitted });
  for (const listener of listeners) listener();
}

let displayedIndex;
subscribe(() => {
  if (state.photo?.index === displayedIndex) return;
  displayedIndex = state.photo?.index;
  fitImage();
});

new ResizeObserver(() => {
  if (state.photo) (camera.isFitted ? fitImage : panBy)(0, 0);
}).observe(stage);
