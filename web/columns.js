// The columns of figures in the tables.
import { metricsOfSide } from "./costs.js";
import { costText } from "./display.js";
import { derivedValue, ratioText } from "./formulas.js";
import { heapMargin, unseenOf } from "./heap.js";

/** @import { Branch } from "./branches.js" */
/** @import { Scene } from "./display.js" */
/** @typedef {"self" | "total"} Part */
/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} note stands under the title
 * @property {(branch: Branch) => number} value
 * @property {(value: number) => string} text
 * @property {number} [whole] what its shares are of
 * @property {boolean} [isChange]
 * @property {boolean} [followsName] so that many columns cannot crowd the names out
 */

/** @param {Scene} scene @param {number} metric */
function costWriter({ model }, metric) {
  return (/** @type {number} */ cost) => (cost ? costText(model.metrics[metric], cost) : "");
}

/** @param {Scene} scene @param {number} change */
export function changeText(scene, change) {
  return (change > 0 ? "+" : "") + costWriter(scene, scene.state.metric)(change);
}

/** NaN unless the chosen metric is the heap's and was sampled. @param {Scene} scene @param {number[]} costs by column */
export function marginOf({ model, state }, costs) {
  const unseen = model.sideRuns ? 0 : unseenOf(model, state.metric, state.range);
  return unseen ? heapMargin(costs[model.metrics.length], unseen) : NaN;
}

/** @param {Scene} scene @param {Part} part @returns {Column[]} */
function derivedColumns({ model }, part) {
  const notes = model.sideRuns ? ["before", "after"] : [part];
  return model.derived.flatMap(({ name, steps }) =>
    notes.map((note, side) => ({
      title: name,
      note,
      value: (/** @type {Branch} */ row) =>
        derivedValue(steps, metricsOfSide(model, row[part], side)),
      text: ratioText,
      followsName: true,
    })),
  );
}

/** @param {Scene} scene @param {Part} part @param {boolean} isFirst @returns {Column[]} */
function comparedColumns(scene, part, isFirst) {
  const text = costWriter(scene, scene.state.metric);
  /** @type {Column[]} */
  const columns = [
    {
      title: "change",
      note: part,
      value: (row) => row[part][1] - row[part][0],
      text: (change) => changeText(scene, change),
      isChange: true,
    },
    { title: "before", note: part, value: (row) => row[part][0], text },
    { title: "after", note: part, value: (row) => row[part][1], text },
  ];
  return columns.map((column) => ({ ...column, followsName: !isFirst }));
}

/** @param {Scene} scene @param {number} metric @param {Part} part @param {string} title @returns {Column} */
function measuredColumn(scene, metric, part, title) {
  const whole = scene.root.total[metric];
  const text = costWriter(scene, metric);
  return {
    title,
    note: whole ? `% of ${text(whole)}` : "",
    value: (row) => row[part][metric],
    text,
    whole,
  };
}

/** The first is what the rows are sorted by at first. @param {Scene} scene @returns {Column[]} */
export function columnsOf(scene) {
  const { model, state, root } = scene;
  /** @type {Part[]} */
  const parts =
    state.view === "flat"
      ? ["self", "total"]
      : state.view === "top-down"
        ? ["total", "self"]
        : ["total"];
  const [first] = parts;
  const derived = derivedColumns(scene, first);
  if (model.sideRuns)
    return [...parts.flatMap((part) => comparedColumns(scene, part, part === first)), ...derived];
  const columns = parts.map((part) =>
    measuredColumn(scene, state.metric, part, parts.length > 1 ? part : "cost"),
  );
  if (marginOf(scene, root.total))
    columns.splice(1, 0, {
      title: "margin",
      note: parts.length > 1 ? `of ${first}` : "",
      value: (row) => (row[first][state.metric] ? marginOf(scene, row[first]) : 0),
      text: (margin) => (margin ? `± ${costWriter(scene, state.metric)(margin)}` : ""),
    });
  const others = [...model.metrics.keys()]
    .filter((metric) => metric !== state.metric)
    .map((metric) => {
      const title = `${parts.length > 1 ? first : ""} ${model.metrics[metric].name}`.trim();
      return { ...measuredColumn(scene, metric, first, title), followsName: true };
    });
  return [...columns, ...derived, ...others];
}
