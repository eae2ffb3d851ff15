// The selected function: its callers and callees, its spread over tracks, its source and instructions.
import { outermostNodes, sumPlaces } from "./costs.js";
import {
  byId,
  costText,
  describeCost,
  element,
  labelOf,
  prepareCanvas,
  shareText,
  themeColour,
  withBar,
} from "./display.js";

/** @import { Branch } from "./branches.js" */
/** @import { Scene } from "./display.js" */
/** @typedef {Map<number, {self: number, total: number}>} Heat */

const MOST_NEIGHBOURS = 8;
const MOST_CODE_ROWS = 500;
const NEARBY_ROWS = 5;

/** @param {Scene} scene @param {string} title @param {Branch[]} branches @param {number} whole */
function neighbourList(scene, title, branches, whole) {
  const items = branches.slice(0, MOST_NEIGHBOURS).map((branch) => {
    const button = element(
      "button",
      "neighbour",
      element("span", "share", shareText(branch.size, whole)),
      labelOf(scene, branch),
    );
    button.title = describeCost(scene, branch);
    button.onclick = () => scene.change({ func: branch.func });
    return withBar(button, branch.size / whole);
  });
  const rest =
    branches.length > items.length
      ? [element("div", "dim", `and ${branches.length - items.length} more`)]
      : [];
  return items.length ? [element("h3", "", title), ...items, ...rest] : [];
}

/** @param {Heat} byPlace @param {(place: number) => number} keyOf @returns {Heat} */
function regroup(byPlace, keyOf) {
  const heat = new Map();
  for (const [place, { self, total }] of byPlace) {
    const sum = heat.get(keyOf(place)) ?? { self: 0, total: 0 };
    heat.set(keyOf(place), { self: sum.self + self, total: sum.total + total });
  }
  return heat;
}

/** @param {Scene} scene @param {[{self: number, total: number} | undefined, string, string][]} rows */
function codeTable({ root }, rows) {
  const hottest = rows.reduce((most, [heat]) => Math.max(most, heat?.total ?? 0), 1);
  const share = (cost = 0) => element("td", "figure", cost ? shareText(cost, root.size) : "");
  const lines = rows.slice(0, MOST_CODE_ROWS).map(([heat, position, text]) => {
    const line = element(
      "tr",
      "",
      share(heat?.self),
      share(heat?.total),
      element("td", "figure dim", position),
      element("td", "", text),
    );
    line.style.setProperty("--heat", heat ? String(0.06 + (0.4 * heat.total) / hottest) : "0");
    return line;
  });
  const heading = element(
    "tr",
    "dim",
    element("td", "figure", "self"),
    element("td", "figure", "total"),
  );
  const rest =
    rows.length > lines.length ? [element("p", "dim", "`sonde annotate` shows the rest.")] : [];
  return element("div", "code", element("table", "", heading, ...lines), ...rest);
}

/** @param {Scene} scene @param {Heat} byPlace */
function sourceSections(scene, byPlace) {
  const { places, sources, functions } = scene.model;
  const func = functions[scene.state.func];
  const files = [...regroup(byPlace, (place) => places.file[place]).keys()].filter(
    (file) => sources[file],
  );
  return files.flatMap((file) => {
    const { path, problem, lines } = sources[file];
    const heat = regroup(byPlace, (place) =>
      places.file[place] === file ? places.line[place] : 0,
    );
    heat.delete(0);
    const first = file === func.file ? func.line : 0;
    const near = [...heat.keys()].flatMap((line) =>
      Array.from({ length: 8 }, (_, step) => line - 5 + step),
    );
    const numbers = [...new Set(near)]
      .filter((line) => heat.has(line) || (line >= first && line in lines))
      .sort((a, b) => a - b);
    /** @type {Parameters<typeof codeTable>[1]} */
    const rows = [];
    numbers.forEach((line, at) => {
      if (at && !problem && numbers[at - 1] < line - 1) rows.push([undefined, "⋮", ""]);
      rows.push([heat.get(line), String(line), lines[line] ?? ""]);
    });
    return [
      element("h3", "", "Source"),
      element("div", "dim", `${path} ${problem}`),
      codeTable(scene, rows),
    ];
  });
}

/** @param {Scene} scene @param {Heat} byPlace */
function assemblySections(scene, byPlace) {
  const heat = regroup(byPlace, (place) => scene.model.places.location[place]);
  heat.delete(0);
  /** @type {Parameters<typeof codeTable>[1]} */
  const rows = [];
  for (const listing of scene.model.listings) {
    const heats = listing.map(([, , , at, after]) => {
      const [own, call] = [heat.get(at), heat.get(after)];
      return own && call
        ? { self: own.self + call.self, total: own.total + call.total }
        : (own ?? call);
    });
    let wasNear = false;
    listing.forEach(([address, text, loops], at) => {
      const isNear = heats.slice(Math.max(at - NEARBY_ROWS, 0), at + NEARBY_ROWS + 1).some(Boolean);
      if (isNear) rows.push([heats[at], address, "│".repeat(Math.min(loops, 6)) + " " + text]);
      else if (wasNear) rows.push([undefined, "⋮", ""]);
      wasNear = isNear;
    });
  }
  return rows.length ? [element("h3", "", "Instructions"), codeTable(scene, rows)] : [];
}

/** @param {Scene} scene @param {Float64Array} byTrack */
function plotTracks({ model, state }, byTrack) {
  const { pen, width } = prepareCanvas("spread", 48);
  const most = byTrack.reduce((a, b) => Math.max(a, b));
  const least = byTrack.reduce((a, b) => Math.min(a, b));
  const mean = byTrack.reduce((a, b) => a + b) / byTrack.length;
  const step = width / byTrack.length;
  const text = (/** @type {number} */ cost) => costText(model.metrics[state.metric], cost);
  pen.fillStyle = themeColour("accent");
  byTrack.forEach((cost, track) =>
    pen.fillRect(track * step, 48, step > 4 ? step - 2 : Math.max(step, 1), (-48 * cost) / most),
  );
  byId("spread-text").textContent =
    `min ${text(least)}, mean ${text(mean)}, max ${text(most)} on ${model.tracks[byTrack.indexOf(most)]}`;
}

/** @param {Scene} scene */
export function showDetails(scene) {
  const { model, state, forest } = scene;
  const func = model.functions[state.func];
  byId("details").hidden = !state.func;
  if (!state.func) return;
  const chosen = new Uint8Array(model.functions.length).fill(1, state.func, state.func + 1);
  const nodes = outermostNodes(model, chosen);
  const whole = nodes.reduce((sum, node) => sum + forest.sizeAt(forest.sums.total, node), 0);
  const { callers, callees } = forest.neighbours(nodes);
  const { byPlace, byTrack } = sumPlaces(model, state, nodes);
  const total = `${costText(model.metrics[state.metric], whole)} (${shareText(whole, scene.root.size)}) with its callees`;
  byId("about").replaceChildren(
    element("h2", "", func.name),
    element("div", "dim", [func.module, model.sideRuns ? "" : total].filter(Boolean).join(" · ")),
    ...neighbourList(scene, "Called by", callers, whole),
    ...neighbourList(scene, "Calls", callees, whole),
  );
  byId("across").hidden = !!model.sideRuns || byTrack.length < 2 || !whole;
  if (!byId("across").hidden) plotTracks(scene, byTrack);
  byId("code").replaceChildren(
    ...(model.sideRuns
      ? []
      : [...sourceSections(scene, byPlace), ...assemblySections(scene, byPlace)]),
  );
}
