// Elements, figures and colours. Text from a profile only ever becomes a text node.

/** @import { Func, Metric, Model } from "./model.js" */
/** @import { Branch, Forest } from "./branches.js" */
/** @import { Change, State } from "./state.js" */
/**
 * What each part of the page draws from.
 * @typedef {object} Scene
 * @property {Model} model
 * @property {State} state
 * @property {Forest} forest
 * @property {Branch} root of the current view
 * @property {Uint8Array | null} matches by function, during a search
 * @property {Change} change
 */

/** As in C++ or Rust, in Java, and the module before an address. */
const OUTER_SCOPE = /^(\w+(<[^<>]*>)?::|[a-z]\w*[./](?=[a-zA-Z]\w*[./])|[^\s+]+(?=\+0x))/;

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** Sizes a canvas for the screen's pixels, and clears it. @param {string} id @param {number} height */
export function prepareCanvas(id, height) {
  const canvas = /** @type {HTMLCanvasElement} */ (byId(id));
  canvas.style.height = `${height}px`;
  const width = canvas.clientWidth;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return { canvas, pen, width };
}

/** Cuts a text short to fit a width. @param {CanvasRenderingContext2D} pen @param {string} text @param {number} room */
export function fitText(pen, text, room) {
  let fitted = text;
  for (let width; fitted.length > 2 && (width = pen.measureText(fitted).width) > room; )
    fitted = `${fitted.slice(0, Math.max((fitted.length * room) / width - 1.5, 1))}…`;
  return fitted;
}

/** A function's name gives up its outer scopes first, as they tell least. @param {CanvasRenderingContext2D} pen @param {string} name @param {number} room */
export function fitName(pen, name, room) {
  let fitted = name;
  for (let scope; pen.measureText(fitted).width > room && (scope = OUTER_SCOPE.exec(fitted)); )
    fitted = fitted.slice(scope[0].length);
  return fitText(pen, fitted, room);
}

/**
 * Works a result out again only when one of the things that it depends on is another.
 * @template Input, Result @param {(input: Input) => Result} compute
 */
export function remembered(compute) {
  /** @type {{causes: unknown[], result: Result} | undefined} */
  let last;
  return (/** @type {unknown[]} */ causes, /** @type {Input} */ input) => {
    if (!last || last.causes.some((cause, at) => cause !== causes[at]))
      last = { causes, result: compute(input) };
    return last.result;
  };
}

export function isDark() {
  return document.documentElement.dataset.theme === "dark";
}

/** @param {string} name */
export function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** @param {number} microseconds */
export function timeText(microseconds) {
  const size = Math.abs(microseconds);
  return size >= 1e6
    ? `${(microseconds / 1e6).toFixed(2)} s`
    : `${(microseconds / 1e3).toFixed(size < 1e5 ? 1 : 0)} ms`;
}

/** @param {number} bytes */
export function sizeText(bytes) {
  const size = Math.abs(bytes);
  if (size < 1e3) return `${bytes.toFixed(0)} bytes`;
  if (size < 1e6) return `${(bytes / 1e3).toFixed(0)} KB`;
  return size < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(2)} GB`;
}

const WHOLE_NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** @param {Metric} metric @param {number} cost */
export function costText(metric, cost) {
  if (metric.unitKind === "time") return timeText(cost);
  if (metric.unitKind === "bytes") return sizeText(cost);
  return `${WHOLE_NUMBERS.format(cost)} ${metric.unitKind === "other" ? metric.unit : ""}`.trim();
}

/** @param {number} part @param {number} whole */
export function shareText(part, whole) {
  return `${(part < whole ? Math.min((100 * part) / whole, 99.9) : whole && 100).toFixed(1)}%`;
}

/** Shades the part of an element's width that a share stands for. @param {HTMLElement} cell @param {number} share */
export function withBar(cell, share) {
  cell.classList.add("bar");
  cell.style.setProperty("--share", `${100 * share}%`);
  return cell;
}

/** @param {string} text */
export function hashOf(text) {
  let hash = 7;
  for (let at = 0; at < text.length; at++) hash = (hash * 131 + text.charCodeAt(at)) % 65521;
  return hash;
}

/**
 * Each key gets the slot of its hash, or the next free one while there is one. So keys differ in
 * colour, and mostly keep theirs from page to page.
 * @param {string[]} keys the most important first @param {number} count of slots
 */
export function spreadOverSlots(keys, count) {
  const taken = new Set();
  return new Map(
    keys.map((key) => {
      let slot = hashOf(key) % count;
      while (taken.size < count && taken.has(slot)) slot = (slot + 1) % count;
      taken.add(slot);
      return [key, slot];
    }),
  );
}

/** Blue, orange and magenta are kept for waiting, the kernel and matches. The largest modules get
 * the hues that differ most. */
const MAIN_HUES = [52, 135, 268, 345, 180];
const OTHER_HUES = [88, 240, 8, 158, 70];

/** @type {Map<string, number>} */
const moduleHues = new Map();

/** @param {Model} model */
export function chooseModuleColours({ functions }) {
  const counts = new Map();
  for (const { module, kind } of functions)
    if (module && kind === "code") counts.set(module, (counts.get(module) ?? 0) + 1);
  const modules = [...counts.keys()].sort().sort((a, b) => counts.get(b) - counts.get(a));
  const assign = (/** @type {string[]} */ names, /** @type {number[]} */ hues) =>
    spreadOverSlots(names, hues.length).forEach((slot, name) => moduleHues.set(name, hues[slot]));
  assign(modules.slice(0, MAIN_HUES.length), MAIN_HUES);
  assign(modules.slice(MAIN_HUES.length), OTHER_HUES);
}

/** @param {Func} func @param {boolean} inlined */
export function colourOf(func, inlined) {
  const hue =
    { kernel: 26, waiting: 212, uncertain: 0, loop: undefined, code: undefined }[func.kind] ??
    moduleHues.get(func.module) ??
    MAIN_HUES[0];
  const saturation = { kernel: 90, waiting: 80, uncertain: 0, loop: 50, code: 50 }[func.kind];
  const fade = (inlined ? 11 : 0) + (hashOf(func.key) % 5);
  return `hsl(${hue} ${saturation * (isDark() ? 0.75 : 1)}% ${isDark() ? 35 - fade : 71 + fade}%)`;
}

/** Red for slower and blue for faster. @param {number[]} sides */
export function colourOfChange([before, after]) {
  const strength = Math.sqrt(Math.abs(after - before) / Math.max(before, after));
  return `hsl(${after > before ? 4 : 212} ${85 * strength}% ${isDark() ? 26 + 14 * strength : 88 - 22 * strength}%)`;
}

/** @param {Scene} scene @param {Branch} branch */
export function labelOf({ model }, branch) {
  const func = model.functions[branch.func];
  return `${func.kind === "loop" ? "↻ " : ""}${func.label}`;
}

/** @param {Scene} scene @param {Branch} branch */
export function describeCost({ model, state, root }, branch) {
  const text = (/** @type {number} */ cost) => costText(model.metrics[state.metric], cost);
  if (model.sideRuns) return `${text(branch.total[0])} before, ${text(branch.total[1])} after`;
  return `${text(branch.size)} (${shareText(branch.size, root.size)} of all), self ${text(branch.self[state.metric])}`;
}
