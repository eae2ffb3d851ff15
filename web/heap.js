// The heap's levels for a range of time: what its peak held, and what it allocated and did not free.

/** @import { Model } from "./model.js" */

/** @type {{range: string, cells: Model["cells"]} | null} */
let lastLevels = null;

/** @param {Model} model @param {NonNullable<Model["heap"]>} heap @param {number} from @param {number} to */
function cellsWithLevels({ cells, blocks }, heap, from, to) {
  const room = cells.cost.length + 2 * blocks.length;
  const [step, track] = [new Uint32Array(room), new Uint32Array(room)];
  const [metric, bucket] = [new Uint16Array(room), new Uint16Array(room)];
  const cost = new Float64Array(room);
  step.set(cells.step);
  track.set(cells.track);
  metric.set(cells.metric);
  bucket.set(cells.bucket);
  cells.cost.forEach((amount, cell) => {
    if (metric[cell] !== heap.peak && metric[cell] !== heap.unfreed) cost[cell] = amount;
  });
  let peak = from;
  for (let at = from; at < to; at++) if (heap.scores[at] >= heap.scores[peak]) peak = at;
  let cell = cells.cost.length;
  const add = (/** @type {Model["blocks"][0]} */ block, /** @type {number} */ level) => {
    [step[cell], track[cell], cost[cell]] = [block.step, block.track, block.bytes];
    [metric[cell], bucket[cell]] = [level, from];
    cell++;
  };
  for (const block of blocks) {
    if (block.firstLive <= peak && peak < block.endLive) add(block, heap.peak);
    if (block.born >= from && block.born < to && block.freed >= to) add(block, heap.unfreed);
  }
  return { step, metric, track, bucket, cost };
}

/** The cells to sum for a range of buckets, which is empty for all. @param {Model} model @param {number[]} range */
export function cellsFor(model, range) {
  if (!model.heap || !range.length) return model.cells;
  if (lastLevels?.range !== `${range}`)
    lastLevels = {
      range: `${range}`,
      cells: cellsWithLevels(model, model.heap, range[0], range[1]),
    };
  return lastLevels.cells;
}
