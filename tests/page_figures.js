// Runs the viewer's own modules on pages, with no browser. Reads a JSON list of [page, state] from
// stdin, and prints every figure that the page would show in each of those states.
import { readFileSync } from "node:fs";
import { ANY_COST } from "../web/branches.js";
import { columnsOf, marginOf } from "../web/columns.js";
import { sumMembers } from "../web/costs.js";
import { codeOf } from "../web/excerpts.js";
import { annotate } from "../web/heat.js";
import { loadModel } from "../web/model.js";
import { ROLES, select } from "../web/selection.js";

function sceneOf(pageModel, state, view) {
  return { ...select(pageModel, { ...state, view }), state: { ...state, view } };
}

/** Tells namesakes apart, except in a comparison, where a function may be in two places. */
function identity(model, id) {
  const { name, module, file, line } = model.functions[id];
  return model.sideRuns ? name : [name, module, model.sources[file].path, line].join("|");
}

function treeRows({ model, state, root }, least) {
  const rows = [];
  const isSides = !!model.sideRuns;
  const pick = (costs) => (isSides ? costs.slice(0, 2) : costs[state.metric]);
  const visit = (branch, path) => {
    for (const child of branch.children(least)) {
      const longer = [...path, identity(model, child.func)];
      rows.push({ path: longer, self: pick(child.self), total: pick(child.total) });
      visit(child, longer);
    }
  };
  visit(root, []);
  return rows;
}

function functionRow(scene, branch) {
  const { model, forest } = scene;
  const state = { ...scene.state, func: branch.func };
  const { name, module, file, key } = model.functions[branch.func];
  const cells = columnsOf(scene).map(({ title, value, text }) => [
    title,
    value(branch),
    text(value(branch)),
  ]);
  const lines = [...annotate(model, state).lines].flatMap(([source, heats]) =>
    [...heats].map(([line, heat]) => ({
      ...{ path: model.sources[source].path, line, ...heat },
      callees: [...heat.callees].map(([func, [cost]]) => [model.functions[func].label, cost]),
    })),
  );
  const instructions = codeOf(model, state).instructions.flatMap(({ rows }) =>
    rows.filter(({ heat }) => heat).map(({ position, heat }) => ({ address: position, ...heat })),
  );
  const { callers, callees } = forest.butterfly(branch.func);
  const neighbours = (root) =>
    root.children(0).map(({ func, size }) => [identity(model, func), size]);
  return {
    ...{ name, module, key, path: model.sources[file].path, cells, lines, instructions },
    ...{ self: branch.self, total: branch.total },
    identity: identity(model, branch.func),
    margins: [marginOf(scene, branch.self), marginOf(scene, branch.total)],
    members: model.sideRuns ? [] : sumMembers(model, state).members,
    callers: neighbours(callers),
    callees: neighbours(callees),
  };
}

async function figuresOf([path, asked]) {
  const model = await loadModel(/id="payload"[^>]*>([^<]*)/.exec(readFileSync(path, "utf8"))[1]);
  const metrics = model.metrics.map(({ name }) => name);
  const state = {
    ...Object.fromEntries(ROLES.map((role) => [role, []])),
    range: [],
    ...asked,
    metric: asked.metric ? metrics.indexOf(asked.metric) : model.metric,
    tracks: (asked.tracks ?? []).map((id) => model.trackFacts.findIndex(({ key }) => key === id)),
  };
  const flat = sceneOf(model, state, "flat");
  return {
    metrics,
    metric: state.metric,
    kept: flat.root.size,
    functions: flat.root.children(ANY_COST).map((branch) => functionRow(flat, branch)),
    flame: treeRows(sceneOf(model, state, "flame"), ANY_COST),
    inverted: treeRows(sceneOf(model, state, "inverted"), 0),
    topDown: treeRows(sceneOf(model, state, "top-down"), ANY_COST),
    bottomUp: treeRows(sceneOf(model, state, "bottom-up"), 0),
  };
}

const answers = [];
for (const question of JSON.parse(readFileSync(0, "utf8"))) answers.push(await figuresOf(question));
console.log(JSON.stringify(answers));
