// Which of a function's lines and instructions are shown: all that have cost, and a few around each.
import { annotate } from "./heat.js";

/** @import { Forest } from "./branches.js" */
/** @import { Heat } from "./heat.js" */
/** @import { Instruction, Model } from "./model.js" */
/** @import { State } from "./state.js" */
/** @typedef {{heat?: Heat, position: string, text: string, note?: string}} CodeRow */
/** @typedef {{title: string, problem: string, rows: CodeRow[], sides: number[]}} Excerpt the sides are those with cost in it */

const NEARBY_INSTRUCTIONS = 5;
const MOST_LOOP_MARKS = 6;
const LINES_BEFORE = 12;
const LINES_AFTER = 3;
/** @type {CodeRow} */
export const GAP = { position: "⋮", text: "" };

/** @param {CodeRow} row */
export function costOfRow({ heat }) {
  return heat ? Math.max(...heat.total) : 0;
}

/** @param {string} title @param {string} problem @param {CodeRow[]} rows @returns {Excerpt} */
function excerpt(title, problem, rows) {
  const sides = [0, 1].filter((side) => rows.some(({ heat }) => heat?.total[side]));
  return { title, problem, rows, sides };
}

/** @param {Excerpt[]} excerpts */
function hottestFirst(excerpts) {
  const sum = (/** @type {Excerpt} */ { rows }) =>
    rows.reduce((all, row) => all + costOfRow(row), 0);
  return excerpts
    .map((each) => ({ each, cost: sum(each) }))
    .sort((a, b) => b.cost - a.cost)
    .map(({ each }) => each);
}

/** @param {Model} model @param {number} id @param {number} file @param {Map<number, Heat>} heats */
function sourceExcerpt({ sources, functions }, id, file, heats) {
  const { path, problem, lines } = sources[file];
  const first = file === functions[id].file ? functions[id].line : 0;
  const numbers = new Set(heats.keys());
  for (const line of heats.keys()) {
    const from = Math.max(line - LINES_BEFORE, first <= line ? first : 0);
    for (let near = from; line && near <= line + LINES_AFTER; near++)
      if (near in lines) numbers.add(near);
  }
  const rows = [...numbers]
    .sort((a, b) => a - b)
    .flatMap((line, at, all) => {
      const row = {
        heat: heats.get(line),
        position: line ? String(line) : "",
        text: line ? (lines[line] ?? "") : "(no line)",
      };
      return at && !problem && all[at - 1] < line - 1 ? [GAP, row] : [row];
    });
  return excerpt(path, problem, rows);
}

/** @param {Instruction[]} listing @param {Map<number, Heat>} heats @param {boolean} isWhole */
function listingExcerpt(listing, heats, isWhole) {
  const isNear = new Uint8Array(listing.length).fill(+isWhole);
  listing.forEach(([number], at) => {
    if (heats.has(number))
      isNear.fill(1, Math.max(at - NEARBY_INSTRUCTIONS, 0), at + NEARBY_INSTRUCTIONS + 1);
  });
  /** @type {CodeRow[]} */
  const rows = [];
  let [last, line, lastLine] = [0, "", ""];
  listing.forEach(([number, address, text, loops, newLine], at) => {
    line = newLine || line;
    if (!isNear[at]) return;
    if (last && last < number - 1) rows.push(GAP);
    const marks = "│".repeat(Math.min(loops, MOST_LOOP_MARKS));
    rows.push({
      heat: heats.get(number),
      position: address,
      text: `${marks} ${text}`,
      note: line === lastLine ? "" : line,
    });
    [last, lastLine] = [number, line];
  });
  return excerpt("", "", rows);
}

/** @type {{model: Model, key: string, code: ReturnType<typeof makeCode>} | undefined} */
let latest;

/** @param {Model} model @param {State} state */
function makeCode(model, state) {
  const { lines, instructions } = annotate(model, state);
  const unlisted = instructions.get(0);
  instructions.delete(0);
  const listings = model.listings.filter((listing) =>
    listing.some(([number]) => instructions.has(number)),
  );
  const hasLines = (/** @type {Map<number, Heat>} */ heats) => [...heats.keys()].some(Boolean);
  const files = [...lines].filter(([file, heats]) => file && hasLines(heats));
  const isWhole =
    listings.length <= (model.sideRuns?.length ?? 1) &&
    !model.places.func.some((func, place) => func === state.func && model.places.inlined[place]);
  return {
    source: hottestFirst(
      files.map(([file, heats]) => sourceExcerpt(model, state.func, file, heats)),
    ),
    instructions: hottestFirst(
      listings.map((listing) => listingExcerpt(listing, instructions, isWhole)),
    ),
    unlisted,
  };
}

/** The selected function's source and instructions. @param {Model} model @param {State} state */
export function codeOf(model, state) {
  const key = JSON.stringify([state.func, state.metric, state.range, state.tracks]);
  if (latest?.model !== model || latest.key !== key)
    latest = { model, key, code: makeCode(model, state) };
  return latest.code;
}

/** At most about `most` rows, around the hottest ones. @param {CodeRow[]} rows @param {number} most @param {number} nearby */
export function aroundHottest(rows, most, nearby) {
  if (rows.length <= most) return rows;
  const kept = new Set();
  const hottest = [...rows.keys()].sort((a, b) => costOfRow(rows[b]) - costOfRow(rows[a]));
  for (const at of hottest) {
    if (kept.size >= most || !rows[at].heat) break;
    for (let near = at - nearby; near <= at + nearby; near++) kept.add(near);
  }
  return rows.flatMap((row, at) => {
    if (kept.has(at) && row !== GAP) return [row];
    return kept.has(at - 1) && rows[at - 1] && rows[at - 1] !== GAP ? [GAP] : [];
  });
}

/** The functions that the page has source or instructions for, by falling own cost. @param {Forest} forest */
export function functionsWithCode(forest) {
  const { places, sources, functions } = forest.model;
  const { self, total } = forest.functionSums();
  const hasCode = new Uint8Array(functions.length);
  places.func.forEach((func, place) => {
    hasCode[func] ||= +(
      places.instruction[place] > 0 || places.line[place] in sources[places.file[place]].lines
    );
  });
  const rank = (
    /** @type {Float64Array[]} */ sums,
    /** @type {number} */ a,
    /** @type {number} */ b,
  ) => forest.sizeAt(sums, b) - forest.sizeAt(sums, a);
  return [...functions.keys()]
    .filter((func) => hasCode[func] && forest.sizeAt(total, func))
    .sort((a, b) => rank(self, a, b) || rank(total, a, b));
}
