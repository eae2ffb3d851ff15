// What the figures below are of: the metric's meaning, the filters, and what is amiss with the profile.
import { marginOf } from "./columns.js";
import { wholeCost } from "./costs.js";
import { byId, costText, element, shareText } from "./display.js";
import { unseenOf } from "./heap.js";
import { ROLES, matchesOfFilter } from "./selection.js";

/** @import { Scene } from "./display.js" */

/** The chips stay while the filters do, so that one keeps the focus. */
let shownKey = "";
/** @type {Scene} */
let latest;

/** @param {Scene} scene @param {(typeof ROLES)[number]} role @param {string} pattern */
function chip({ model }, role, pattern) {
  const matches = matchesOfFilter(model, role, pattern);
  const problem = !matches
    ? " is not a regular expression"
    : matches.includes(1)
      ? ""
      : " matches nothing";
  const button = element(
    "button",
    problem ? "chip warning" : "chip",
    element("b", "", role),
    element("span", "", pattern),
    `${problem} ✕`,
  );
  button.title = `Remove this filter. On the command line it is --${role} '${pattern}'`;
  button.onclick = () =>
    latest.change({ [role]: latest.state[role].filter((other) => other !== pattern), zoom: [] });
  return button;
}

/** @param {Scene} scene */
function meaningOf(scene) {
  const { model, state, root } = scene;
  const metric = model.metrics[state.metric];
  const margin = marginOf(scene, root.total);
  const text = (/** @type {number} */ cost) => costText(metric, cost);
  return [
    metric.meaning,
    !model.sideRuns &&
      unseenOf(model, state.metric, state.range) === 0 &&
      "These figures are exact.",
    margin && `Estimated from samples: ${text(root.size)} ± ${text(margin)}.`,
    metric.isTimeless &&
      state.range.length &&
      "It has no times, so the selected time does not narrow it.",
    model.sideRuns?.some((runs) => runs > 1) && "Each side is the mean of its runs.",
  ]
    .filter(Boolean)
    .join(" ");
}

/** @param {Scene} scene */
function keptText({ model, state, root }) {
  const { name } = model.metrics[state.metric];
  const drops = state.focus.length || state.ignore.length;
  if (root.size)
    return drops
      ? `${shareText(root.size, wholeCost(model, state))} kept; shares are of that.`
      : "";
  if (drops) return "The filters keep nothing.";
  return `There is no ${name} in this ${state.range.length || state.tracks.length ? "selection" : "profile"}.`;
}

/** @param {Scene} scene */
export function showFilters(scene) {
  const { model, state, root } = (latest = scene);
  const [meaning, kept] = [meaningOf(scene), keptText(scene)];
  const key = JSON.stringify([meaning, kept, ROLES.map((role) => state[role])]);
  if (key === shownKey) return;
  shownKey = key;
  byId("filters").replaceChildren(
    ...ROLES.flatMap((role) => state[role].map((pattern) => chip(scene, role, pattern))),
    ...(kept ? [element("span", root.size ? "" : "warning", kept)] : []),
    element("span", "dim", meaning),
    ...model.warnings
      .split("\n")
      .filter(Boolean)
      .map((warning) => element("span", "warning", warning)),
  );
}
