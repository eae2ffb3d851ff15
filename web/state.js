// What is being looked at. It lives in the URL's fragment, so links, back and forward work.

/** @import { Model } from "./model.js" */
/**
 * @typedef {object} State
 * @property {string} view
 * @property {string} search
 * @property {number} metric
 * @property {number} func the selected function, or 0
 * @property {number[]} zoom a path of functions
 * @property {number[]} range the first bucket and the one past the last, or empty
 * @property {number[]} tracks empty for all
 */
/** @typedef {(changes: Partial<State>, isMinor?: boolean) => void} Change */

export const VIEWS = ["flame", "inverted", "top-down", "bottom-up", "flat"];

/** @param {Model} model @returns {State} */
export function readState(model) {
  const fields = new URLSearchParams(location.hash.slice(1));
  const numbers = (/** @type {string} */ name, /** @type {number} */ limit) =>
    (fields.get(name)?.match(/\d+/g) ?? []).map(Number).filter((value) => value < limit);
  return {
    view: VIEWS.find((view) => view === fields.get("view")) ?? VIEWS[0],
    search: fields.get("search") ?? "",
    metric: numbers("metric", model.metrics.length)[0] ?? model.metric,
    func: numbers("func", model.functions.length)[0] ?? 0,
    zoom: numbers("zoom", model.functions.length),
    range: numbers("range", model.buckets + 1),
    tracks: numbers("tracks", model.tracks.length),
  };
}

/** A minor change makes no entry in the history. @param {State} state @param {boolean} isMinor */
export function writeState(state, isMinor) {
  const fields = Object.entries(state)
    .map(([name, value]) => [name, Array.isArray(value) ? value.join(".") : String(value)])
    .filter(([, value]) => value);
  history[isMinor ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams(fields)}`);
}
