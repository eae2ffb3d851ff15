// What is being looked at. It lives in the URL's fragment, so links, back and forward work. The
// fragment holds names, keys and seconds, so a link outlasts a rewriting of the page.

/** @import { Model } from "./model.js" */
/**
 * @typedef {object} State
 * @property {string} view
 * @property {string} search
 * @property {number} metric
 * @property {number} func the selected function, or 0
 * @property {number} centre the function whose callers and callees are drawn, or 0
 * @property {number[]} zoom a path of functions
 * @property {number[]} time from and to, in microseconds, or empty for all
 * @property {number[]} range follows from `time`: its first bucket and the one past its last
 * @property {number[]} tracks empty for all
 * @property {string} order of the tracks; empty for the view's usual one
 * @property {number} depth of the frames that colour the trace; 0 lets the page choose
 * @property {string[]} focus patterns, like the next four
 * @property {string[]} ignore
 * @property {string[]} hide
 * @property {string[]} collapse
 * @property {string[]} keep
 */
/** @typedef {(changes: Partial<State>, isMinor?: boolean) => void} Change */

export const VIEWS = "flame inverted top-down bottom-up flat graph chart trace source".split(" ");
const FILTERS = /** @type {const} */ (["focus", "ignore", "hide", "collapse", "keep"]);

/** Browsers refuse a page that writes its history some hundreds of times in ten seconds. */
const QUICK_WRITES = { most: 80, withinMs: 10000, thenEveryMs: 250 };

/** A metric that is held at one moment has no order in time. @param {Model} model @param {number} metric */
export function viewsOf(model, metric) {
  return VIEWS.filter((view) => model.stretches?.[metric] || !["chart", "trace"].includes(view));
}

/** Fills in what follows from the rest, and drops what cannot be shown. @param {Model} model @param {State} state */
export function settleState(model, state) {
  const duration = model.buckets * model.bucketSpan;
  const [from, to] = state.time.map((time) => Math.min(Math.max(Math.round(time), 0), duration));
  const time = from < to && to - from < duration ? [from, to] : [];
  const view = viewsOf(model, state.metric).includes(state.view) ? state.view : VIEWS[0];
  return {
    ...state,
    view,
    time,
    range: time.map((edge, isEnd) => (isEnd ? Math.ceil : Math.floor)(edge / model.bucketSpan)),
    centre: view === "graph" ? state.centre || state.func : 0,
  };
}

/** @param {Model} model @returns {State} */
export function readState(model) {
  const fields = new URLSearchParams(location.hash.slice(1));
  const text = (/** @type {string} */ name) => fields.get(name) ?? "";
  const list = (/** @type {string} */ name) => text(name).split(",").filter(Boolean);
  const functionOf = (/** @type {string} */ key) =>
    model.functionByKey.get(key) ??
    Math.max(
      model.functions.findIndex(({ name, label }) => key === name || key === label),
      0,
    );
  const metric = model.metrics.findIndex(({ name }) => name === text("metric"));
  const trackKeys = new Set(list("tracks"));
  return settleState(model, {
    view: text("view"),
    search: text("search"),
    metric: metric < 0 ? model.metric : metric,
    func: functionOf(text("func")),
    centre: functionOf(text("centre")),
    zoom: list("zoom").map(functionOf),
    time: text("time")
      .split(":")
      .map((seconds) => Number(seconds) * 1e6),
    range: [],
    tracks: model.trackFacts.flatMap(({ key }, track) => (trackKeys.has(key) ? [track] : [])),
    order: text("order"),
    depth: Math.max(parseInt(text("depth")) || 0, 0),
    focus: fields.getAll("focus"),
    ignore: fields.getAll("ignore"),
    hide: fields.getAll("hide"),
    collapse: fields.getAll("collapse"),
    keep: fields.getAll("keep"),
  });
}

/** @param {Model} model @param {State} state */
function fragmentOf(model, state) {
  const keyOf = (/** @type {number} */ func) => (func ? model.functions[func].key : "");
  const fields = [
    ["view", state.view],
    ["metric", state.metric === model.metric ? "" : model.metrics[state.metric].name],
    ["time", state.time.map((microseconds) => microseconds / 1e6).join(":")],
    ["tracks", state.tracks.map((track) => model.trackFacts[track].key).join()],
    ["order", state.order],
    ["depth", String(state.depth || "")],
    ...FILTERS.flatMap((role) => state[role].map((pattern) => [role, pattern])),
    ["search", state.search],
    ["func", keyOf(state.func)],
    ["centre", keyOf(state.centre)],
    ["zoom", state.zoom.map(keyOf).join()],
  ].filter(([, value]) => value);
  return `#${new URLSearchParams(fields)}`.replace(/%2C|%3A/g, decodeURIComponent);
}

/** @type {number[]} */
let writeTimes = [];
/** @type {(() => void) | null} */
let lateWrite = null;

function flushWrite() {
  lateWrite?.();
  lateWrite = null;
}

/**
 * Minor changes that follow one another, such as moves of the cursor, share an entry in the history.
 * @param {Model} model @param {State} state @param {boolean} isMinor
 */
export function writeState(model, state, isMinor) {
  const fragment = fragmentOf(model, state);
  if (!isMinor || !history.state?.isMinor) {
    flushWrite();
    if (fragment !== location.hash) history.pushState({ isMinor }, "", fragment);
    return;
  }
  const isWaiting = lateWrite !== null;
  lateWrite = () => {
    history.replaceState({ isMinor }, "", fragment);
    writeTimes.push(performance.now());
  };
  writeTimes = writeTimes.filter((time) => time > performance.now() - QUICK_WRITES.withinMs);
  if (writeTimes.length < QUICK_WRITES.most) flushWrite();
  else if (!isWaiting) setTimeout(flushWrite, QUICK_WRITES.thenEveryMs);
}

/** Only entries that the page made have a state, so this never leaves the page. */
export function undo() {
  if (history.state) history.back();
}

addEventListener("popstate", () => (lateWrite = null));
