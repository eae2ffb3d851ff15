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
 * @property {string[]} focus patterns, like the next four
 * @property {string[]} ignore
 * @property {string[]} hide
 * @property {string[]} collapse
 * @property {string[]} keep
 */
/** @typedef {(changes: Partial<State>, isMinor?: boolean) => void} Change */

export const VIEWS = ["flame", "inverted", "top-down", "bottom-up", "flat", "source"];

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
    focus: fields.getAll("focus"),
    ignore: fields.getAll("ignore"),
    hide: fields.getAll("hide"),
    collapse: fields.getAll("collapse"),
    keep: fields.getAll("keep"),
  };
}

/** A minor change makes no entry in the history. @param {State} state @param {boolean} isMinor */
export function writeState(state, isMinor) {
  const fields = Object.entries(state)
    .flatMap(([name, value]) =>
      (["zoom", "range", "tracks"].includes(name)
        ? [[value].flat().join(".")]
        : [value].flat()
      ).map((each) => [name, String(each)]),
    )
    .filter(([, value]) => value);
  history[isMinor ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams(fields)}`);
}
