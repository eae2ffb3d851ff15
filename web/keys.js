// The keys that work everywhere. Each view has its own for the arrows and Enter.
import { ACTIONS, act } from "./actions.js";
import { moveSpan } from "./axis.js";
import { chooseView, reset } from "./controls.js";
import { byId } from "./display.js";
import { searchBox } from "./search.js";
import { VIEWS, undo } from "./state.js";
import { deepenTrace } from "./trace.js";

/** @import { Scene } from "./display.js" */

const MOVE_STEP = 0.25; // of the chosen span

/** @param {Scene} scene @param {number} factor @param {number} shift */
function moveTime(scene, factor, shift) {
  if (scene.model.buckets > 1) moveSpan(scene, factor, shift);
}

/** @param {Scene} scene */
function nextMetric({ model, state, change }) {
  change({ metric: (state.metric + 1) % model.metrics.length });
}

/** Takes back the smallest thing first. @param {Scene} scene */
function escape(scene) {
  if (!byId("menu").hidden) scene.change({}, true);
  else if (document.activeElement !== searchBox) reset(scene);
  else {
    searchBox.blur();
    scene.change({ search: "" }, true);
  }
}

/** @type {Record<string, (scene: Scene) => void>} */
const BINDINGS = {
  ...Object.fromEntries(VIEWS.map((view, at) => [at + 1, (scene) => chooseView(scene, view)])),
  ...Object.fromEntries(
    ACTIONS.map((action) => [action.key, (scene) => act(scene, action, scene.state.func)]),
  ),
  "/": () => (searchBox.focus(), searchBox.select()),
  "?": () => byId("help").click(),
  "+": (scene) => moveTime(scene, 0.5, 0),
  "=": (scene) => moveTime(scene, 0.5, 0),
  "-": (scene) => moveTime(scene, 2, 0),
  ",": (scene) => moveTime(scene, 1, -MOVE_STEP),
  ".": (scene) => moveTime(scene, 1, MOVE_STEP),
  "[": (scene) => deepenTrace(scene, -1),
  "]": (scene) => deepenTrace(scene, 1),
  h: () => byId("hot").click(),
  l: (scene) =>
    document.activeElement === byId("tracks") ? focusView(scene) : byId("tracks").focus(),
  m: nextMetric,
  t: () => byId("theme").click(),
  u: undo,
  Backspace: undo,
  Escape: escape,
};

/** The element that holds a view and takes its keys. @param {string} view */
export function holderOf(view) {
  if (["flame", "inverted", "graph", "chart"].includes(view)) return byId("flame-scroll");
  return byId({ trace: "trace-scroll", source: "code" }[view] ?? "table");
}

/** @param {Scene} scene */
export function focusView({ state }) {
  holderOf(state.view).focus({ preventScroll: true });
}

/** @param {Scene} scene @param {KeyboardEvent} event */
export function handleKey(scene, event) {
  const isTyping = event.target === searchBox && event.key !== "Escape";
  // Some layouts need AltGr for brackets, which reads as Ctrl with Alt.
  const isShortcut = event.metaKey || event.ctrlKey !== event.altKey;
  const isInHelp = /** @type {HTMLDialogElement} */ (byId("keys")).open;
  if (isTyping || isShortcut || isInHelp || !Object.hasOwn(BINDINGS, event.key)) return;
  event.preventDefault();
  BINDINGS[event.key](scene);
}
