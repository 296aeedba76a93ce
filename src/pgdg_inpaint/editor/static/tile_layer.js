// A cache of the tiles of one layer. Level N is downsampled by 2 ** N.

import { sendRequest } from "./api.js";
import { intersectBoxes, mergeBoxes, padBox, toDeviceBox, toRectangle } from "./boxes.js";

const TILE_SIZE = 1024;
const MAX_TILE_COUNT = 32;
const MAX_REQUEST_COUNT = 4;

/** Tiles carry the photo's color profile, and the browser converts them to this space. */
export const CONTEXT_OPTIONS = {
  colorSpace: matchMedia("(color-gamut: p3)").matches ? "display-p3" : "srgb",
};

/** Convert a box in image pixels to the smallest enclosing one in pixels of `level`. */
const toLevelBox = (box, level) =>
  box.map((value, side) => (side < 2 ? Math.floor : Math.ceil)(value / 2 ** level));

export class TileLayer {
  #name;
  #photo;
  #callbacks;
  /** From the least to the most recently drawn. */
  #tiles = new Map();
  #visibleTiles = [];
  #requestCount = 0;
  /** While this is true, a new tile is transparent without a request. */
  isEmpty = false;

  constructor(name, photo, callbacks) {
    this.#name = name;
    this.#photo = photo;
    this.#callbacks = callbacks;
  }

  get isSettled() {
    return this.#visibleTiles.every((tile) => !tile.dirtyBox || tile.hasFailed);
  }

  /** Mark `boxes` for reloading. Only the changed part of a visible tile is requested. */
  invalidateBoxes(boxes) {
    for (const [key, tile] of this.#tiles) {
      const changed = boxes
        .map((box) => intersectBoxes(toLevelBox(box, tile.level), tile.box))
        .filter(Boolean);
      if (!changed.length) continue;
      tile.dirtyBox = changed.reduce(mergeBoxes, tile.dirtyBox);
      tile.hasFailed = false;
      tile.version += 1;
      if (!this.#visibleTiles.includes(tile)) tile.isReady = false;
      if (tile.level !== this.#visibleTiles[0]?.level) this.#tiles.delete(key);
    }
    this.#requestTiles();
  }

  /** Draw the part `view.box` at `view.level`. A missing tile is drawn from other levels, or from `fallback`. */
  draw(context, view, fallback = this) {
    this.#visibleTiles = this.#listTiles(view);
    for (const tile of this.#visibleTiles) {
      if (tile.isReady) drawTilePart(context, view, tile, toImageBox(tile));
      else fallback.#drawPlaceholder(context, view, toImageBox(tile));
    }
    for (const key of this.#tiles.keys()) {
      if (this.#tiles.size <= Math.max(MAX_TILE_COUNT, this.#visibleTiles.length)) break;
      this.#tiles.delete(key);
    }
    this.#requestTiles();
  }

  #listTiles({ box, level }) {
    const bounds = toLevelBox([0, 0, this.#photo.width, this.#photo.height], level);
    const [left, top, right, bottom] = intersectBoxes(toLevelBox(box, level), bounds) ?? [0, 0, 0, 0];
    const tiles = [];
    for (let y = top - (top % TILE_SIZE); y < bottom; y += TILE_SIZE) {
      for (let x = left - (left % TILE_SIZE); x < right; x += TILE_SIZE) {
        const key = `${level}/${x}/${y}`;
        const tileBox = intersectBoxes([x, y, x + TILE_SIZE, y + TILE_SIZE], bounds);
        const initial = this.isEmpty ? { isReady: true } : { dirtyBox: tileBox };
        const tile = this.#tiles.get(key) ?? { level, box: tileBox, version: 0, ...initial };
        this.#tiles.delete(key);
        this.#tiles.set(key, tile);
        tiles.push(tile);
      }
    }
    return tiles;
  }

  #drawPlaceholder(context, view, box) {
    const readyTiles = [...this.#tiles.values()].filter((tile) => tile.isReady);
    for (const tile of readyTiles.sort((a, b) => b.level - a.level)) {
      const part = intersectBoxes(toImageBox(tile), box);
      if (part) drawTilePart(context, view, tile, part);
    }
  }

  #requestTiles() {
    for (const tile of this.#visibleTiles) {
      if (this.#requestCount >= MAX_REQUEST_COUNT) return;
      if (tile.dirtyBox && !tile.isLoading && !tile.hasFailed) this.#loadTile(tile);
    }
  }

  /** Stop loading, because the layer is no longer drawn. */
  cancelRequests() {
    this.#visibleTiles = [];
  }

  async #loadTile(tile) {
    const { version, level, dirtyBox, isReady: wasReady } = tile;
    const [x, y, width, height] = toRectangle(dirtyBox);
    const query = new URLSearchParams({ layer: this.#name, level, x, y, width, height });
    tile.isLoading = true;
    this.#requestCount += 1;
    try {
      const response = await sendRequest(`documents/${this.#photo.index}/tile?${query}`);
      const bitmap = response.status === 204 ? null : await createImageBitmap(await response.blob());
      if (tile.version === version) paintTile(tile, bitmap);
      bitmap?.close();
    } catch (error) {
      tile.hasFailed = true;
      this.#callbacks.onError(error);
    } finally {
      tile.isLoading = false;
      this.#requestCount -= 1;
      this.#requestTiles();
      // Interpolation spreads a pixel to its neighbors.
      this.#callbacks.onLoad(toImageBox({ box: padBox(wasReady ? dirtyBox : tile.box, 2), level }));
    }
  }
}

const toImageBox = ({ box, level }) => box.map((value) => value * 2 ** level);
const toTileBox = (tile, box) => box.map((value, side) => value - tile.box[side % 2]);

/** Replace the dirty part of `tile` with `bitmap`, or make it transparent if that is null. */
function paintTile(tile, bitmap) {
  const rectangle = toRectangle(toTileBox(tile, tile.dirtyBox));
  if (bitmap) tile.canvas ??= new OffscreenCanvas(...toRectangle(tile.box).slice(2));
  const context = tile.canvas?.getContext("2d", CONTEXT_OPTIONS);
  context?.clearRect(...rectangle);
  if (bitmap) context.drawImage(bitmap, ...rectangle);
  tile.dirtyBox = null;
  tile.isReady = true;
}

function drawTilePart(context, view, tile, imageBox) {
  const target = toRectangle(toDeviceBox(imageBox, view));
  context.clearRect(...target);
  const levelBox = imageBox.map((value) => value / 2 ** tile.level);
  if (tile.canvas) context.drawImage(tile.canvas, ...toRectangle(toTileBox(tile, levelBox)), ...target);
}
