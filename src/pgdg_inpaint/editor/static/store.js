// The page's state. The server owns the pixels, the masks and the history.

const STORAGE_KEY = `pgdg-inpaint:${location.pathname}`;

/** The fields that a reload keeps. Sizes are fractions of the photo's long side. */
const PERSISTENT_DEFAULTS = {
  index: 0,
  tool: "brush",
  brushSize: 0.035,
  lineSize: 0.006,
  removeOnRelease: true,
  model: null,
  grow: "auto",
  theme: "system",
};

export const state = {
  ...PERSISTENT_DEFAULTS,
  ...JSON.parse(sessionStorage.getItem(STORAGE_KEY)),
  /** The summary of every document, or null until it is loaded. */
  documents: null,
  models: [],
  /** The server's description of the displayed document. */
  photo: null,
  taskCount: 0,
  isComparing: false,
  isSubtracting: false,
  isSpacePressed: false,
};

const listeners = [];

export function subscribe(listener) {
  listeners.push(listener);
}

export function updateState(changes) {
  Object.assign(state, changes);
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify(state, Object.keys(PERSISTENT_DEFAULTS)));
  for (const listener of listeners) listener(changes);
}
