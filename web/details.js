// The selected function: its cost, its callers and callees, its spread, and its hottest lines.
import { actionButtons } from "./actions.js";
import { captionOf, codeTable } from "./code.js";
import { changeText, marginOf } from "./columns.js";
import { sumMembers } from "./costs.js";
import { byId, costText, describeCost, element, labelOf, shareText, withBar } from "./display.js";
import { aroundHottest, codeOf } from "./excerpts.js";

/** @import { Branch } from "./branches.js" */
/** @import { Scene } from "./display.js" */

const MOST_NEIGHBOURS = 6;
const MOST_MEMBERS = 5;
const PREVIEW_ROWS = 9;

/** @param {Scene} scene @param {number} cost */
function textOf({ model, state }, cost) {
  return costText(model.metrics[state.metric], cost);
}

/** @param {Scene} scene */
function actions(scene) {
  const source = element("button", "", "Source");
  source.title = "Its source and instructions";
  source.onclick = () => scene.change({ view: "source" });
  return element("div", "actions", source, ...actionButtons(scene, scene.state.func));
}

/** @param {Scene} scene @param {number} change */
function changeElement(scene, change) {
  return element("span", change > 0 ? "rose" : "fell", changeText(scene, change));
}

/** @param {Scene} scene @param {Branch} branch */
function figures(scene, branch) {
  const { model, state, root } = scene;
  /** @type {(costs: number[]) => (string | Node)[]} */
  const compared = ([before, after]) => [
    textOf(scene, before),
    textOf(scene, after),
    changeElement(scene, after - before),
  ];
  const measured = (/** @type {number[]} */ costs) => {
    const margin = marginOf(scene, costs);
    const cost = costs[state.metric];
    return [
      textOf(scene, cost) + (cost && margin ? ` ± ${textOf(scene, margin)}` : ""),
      shareText(cost, root.size),
    ];
  };
  const titles = model.sideRuns
    ? ["before", "after", "change"]
    : [model.metrics[state.metric].name, `of ${textOf(scene, root.size)}`];
  const row = (/** @type {string} */ name, /** @type {(string | Node)[]} */ cells) =>
    element(
      "tr",
      name ? "" : "dim",
      element("td", "dim", name),
      ...cells.map((cell) => element("td", "figure", cell)),
    );
  const cellsOf = model.sideRuns ? compared : measured;
  return element(
    "table",
    "costs",
    row("", titles),
    row("total", cellsOf(branch.total)),
    row("self", cellsOf(branch.self)),
  );
}

/** @param {string} title @param {string} note @param {HTMLElement[]} items @param {number} count of which these are the first */
function list(title, note, items, count) {
  const rest =
    count > items.length ? [element("div", "dim", `and ${count - items.length} more`)] : [];
  return items.length
    ? [element("h3", "", title, element("span", "note", note)), ...items, ...rest]
    : [];
}

/** @param {Scene} scene @param {string} title @param {Branch} root */
function neighbourList(scene, title, root) {
  const compares = !!scene.model.sideRuns;
  const changeOf = (/** @type {Branch} */ { total }) => total[1] - total[0];
  const branches = root.children(0);
  if (compares) branches.sort((a, b) => Math.abs(changeOf(b)) - Math.abs(changeOf(a)));
  const items = branches.slice(0, MOST_NEIGHBOURS).map((branch) => {
    const figure = compares
      ? changeElement(scene, changeOf(branch))
      : shareText(branch.size, root.size);
    const button = element(
      "button",
      "neighbour",
      element("span", "share", figure),
      labelOf(scene, branch),
    );
    button.title = describeCost(scene, branch);
    button.onclick = () => scene.change({ func: branch.func });
    return withBar(button, branch.size / root.size);
  });
  return list(title, compares ? "change" : "share of its total", items, branches.length);
}

/** The costliest ranks or threads, each of which can be selected. @param {Scene} scene */
function spreadList(scene) {
  const { kind, members } = sumMembers(scene.model, scene.state);
  members.sort((a, b) => b.cost - a.cost);
  if (members.length < 2 || !members[0].cost) return [];
  const [most, least] = [members[0], members[members.length - 1]];
  const mean = members.reduce((sum, { cost }) => sum + cost, 0) / members.length;
  const busy = members.filter(({ cost }) => cost);
  const items = busy.slice(0, MOST_MEMBERS).map(({ name, cost, tracks }) => {
    const button = element("button", "member", element("span", "share", textOf(scene, cost)), name);
    button.title = "Show this one alone";
    button.onclick = () => scene.change({ tracks });
    return withBar(button, cost / most.cost);
  });
  const summary = `min ${textOf(scene, least.cost)}, mean ${textOf(scene, mean)}, max ${textOf(scene, most.cost)} on ${most.name}`;
  const [heading, ...rest] = list(
    `Across ${members.length} ${kind}`,
    "its total",
    items,
    busy.length,
  );
  return [heading, element("div", "dim spread", summary), ...rest];
}

/** @param {Scene} scene */
function preview(scene) {
  const { model, state, root } = scene;
  const { source, instructions } = codeOf(model, state);
  const hasText = source.some(({ problem }) => !problem);
  const excerpts = hasText || !instructions.length ? source : instructions;
  const shown = excerpts.slice(0, model.sideRuns && excerpts[0]?.sides.length === 1 ? 2 : 1);
  const items = shown.map((excerpt) =>
    element(
      "div",
      "preview",
      captionOf(scene, excerpt),
      codeTable(scene, excerpt, aroundHottest(excerpt.rows, PREVIEW_ROWS, 1), false),
    ),
  );
  const title = excerpts === source ? "Hottest lines" : "Hottest instructions";
  return list(title, model.sideRuns ? "" : `share of ${textOf(scene, root.size)}`, items, 0);
}

/** @param {Scene} scene */
export function showDetails(scene) {
  const { model, state, forest } = scene;
  const holder = byId("details");
  holder.hidden = !state.func || state.view === "source";
  if (holder.hidden) return;
  const func = model.functions[state.func];
  const file = model.sources[func.file].path.replace(/.*\//, "");
  const { callers, callees } = forest.butterfly(state.func);
  const close = element("button", "close", "✕");
  close.ariaLabel = "Close";
  close.onclick = () => scene.change({ func: 0 }, true);
  const facts = [
    file && func.line ? `${file}:${func.line}` : file,
    func.module,
    callees.recursive && "calls itself",
  ];
  const spread =
    model.sideRuns || model.tracks.length + model.ranks.length < 2 ? [] : spreadList(scene);
  const hadFocus = holder.contains(document.activeElement);
  holder.replaceChildren(
    close,
    element("h2", "", func.name),
    element("div", "dim", facts.filter(Boolean).join(" · ")),
    actions(scene),
    figures(scene, callers),
    ...neighbourList(scene, "Called by", callers),
    ...neighbourList(scene, "Calls", callees),
    ...(model.ranks.length > 1 ? [...spread, ...preview(scene)] : [...preview(scene), ...spread]),
  );
  holder.tabIndex = -1;
  if (hadFocus) holder.focus();
}
