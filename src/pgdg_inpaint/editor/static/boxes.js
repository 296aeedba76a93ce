// A box is [left, top, right, bottom], or null if it is empty.

const combineBoxes = (a, b, combineStart, combineStop) =>
  a.map((value, side) => (side < 2 ? combineStart : combineStop)(value, b[side]));

export const mergeBoxes = (a, b) => (a && b ? combineBoxes(a, b, Math.min, Math.max) : (a ?? b));

export function intersectBoxes(a, b) {
  const box = combineBoxes(a, b, Math.max, Math.min);
  return box[0] < box[2] && box[1] < box[3] ? box : null;
}

export const padBox = (box, margin) => box.map((value, side) => value + (side < 2 ? -margin : margin));

export const toRectangle = ([left, top, right, bottom]) => [left, top, right - left, bottom - top];

/** Convert a box in image pixels to whole device pixels, which leave no seam between tiles. */
export const toDeviceBox = (box, view) =>
  box.map((value, side) => Math.round(value * view.zoom + view.origin[side % 2]));
