// The heap's levels for a range of time: what its peak held, and what it allocated and did not free.
// Also the margins of the heap's figures.

/** @import { Model } from "./model.js" */

/** @type {{of: Model["cells"], range: string, cells: Model["cells"]} | null} */
let lastLevels = null;

const Z_95 = 1.96;

/**
 * The unit of a metric's variance. That of a range's peak is the one that holds to the end of the
 * recording, since the range may lie past the whole recording's peak.
 * @param {Model} model @param {number} metric @param {number[]} range
 */
export function unseenOf({ heap, metrics }, metric, range) {
  return metrics[heap && range.length && metric === heap.peak ? heap.unfreed : metric].unseen;
}

/**
 * The true cost is within so much of the estimate, 95 times in 100, as src/analysis/heap.c has it.
 * @param {number} variance in units of `unseen` @param {number} unseen
 */
export function heapMargin(variance, unseen) {
  return Math.ceil(Z_95 * Math.sqrt((variance + unseen) * unseen) + ((Z_95 * Z_95) / 2) * unseen);
}

/** @param {Model} model @param {NonNullable<Model["heap"]>} heap @param {number} from @param {number} to */
function cellsWithLevels({ cells, blocks, metrics }, heap, from, to) {
  const room = cells.cost.length + 4 * blocks.length;
  const [step, track] = [new Uint32Array(room), new Uint32Array(room)];
  const [metric, bucket] = [new Uint16Array(room), new Uint16Array(room)];
  const cost = new Float64Array(room);
  const unit = Math.max(metrics[heap.unfreed].unseen ?? 0, 1);
  step.set(cells.step);
  track.set(cells.track);
  metric.set(cells.metric);
  bucket.set(cells.bucket);
  cells.cost.forEach((amount, cell) => {
    const measured = metric[cell] % metrics.length;
    if (measured !== heap.peak && measured !== heap.unfreed) cost[cell] = amount;
  });
  let peak = from;
  for (let at = from; at < to; at++) if (heap.scores[at] >= heap.scores[peak]) peak = at;
  let cell = cells.cost.length;
  /** @type {(block: Model["blocks"][0], column: number, amount: number) => void} */
  const addCell = (block, column, amount) => {
    step[cell] = block.step;
    track[cell] = block.track;
    metric[cell] = column;
    bucket[cell] = from;
    cost[cell++] = amount;
  };
  /** @type {(block: Model["blocks"][0], level: number) => void} */
  const add = (block, level) => {
    addCell(block, level, block.bytes);
    addCell(block, metrics.length + level, Math.ceil((block.bytes * block.unseen) / unit));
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
  if (lastLevels?.of !== model.cells || lastLevels.range !== `${range}`)
    lastLevels = {
      of: model.cells,
      range: `${range}`,
      cells: cellsWithLevels(model, model.heap, range[0], range[1]),
    };
  return lastLevels.cells;
}
