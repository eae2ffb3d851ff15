// Decodes the profile that src/formats/page*.c put in the page.
import { restack } from "./stacks.js";

/** @typedef {"code" | "loop" | "kernel" | "waiting" | "uncertain"} Kind */
/**
 * @typedef {object} Func
 * @property {string} key names it in the address, and outlasts a new recording
 * @property {string} name
 * @property {string} label
 * @property {string} module
 * @property {number} file among the sources
 * @property {number} line
 * @property {Kind} kind
 * @property {boolean} [isFile] it stands for a file that was read or written
 */
/**
 * @typedef {object} Metric
 * @property {string} name
 * @property {string} unit
 * @property {"time" | "bytes" | "count" | "other"} unitKind
 * @property {string} meaning
 * @property {boolean} isTimeless no range of time divides it
 * @property {number} [unseen] of the heap: the most that one sample stood for beyond itself
 */
/** @typedef {{key: string, group: string, isTask: boolean, rank: number | null}} Track */
/** @typedef {{path: string, problem: string, lines: Record<string, string>}} Source */
/** @typedef {[number: number, address: string, text: string, loops: number, line: string]} Instruction */
/** @typedef {[least: number, mean: number, most: number, runs: number, rankWithMost: number | null]} Spread */
/** @typedef {{name: string, isRate: boolean, points: (Spread | null)[]}} Gauge in bytes, by bucket */
/**
 * @typedef {object} Facts
 * @property {string} heading
 * @property {string} warnings one on each line
 * @property {Metric[]} metrics
 * @property {number} metric
 * @property {{name: string, steps: [operation: string, operand: number][]}[]} derived
 * @property {Func[]} functions
 * @property {number} hiddenFunction
 * @property {Source[]} sources
 * @property {Instruction[][]} listings
 * @property {string[]} tracks
 * @property {Track[]} trackFacts
 * @property {string} trackKind what the tracks are, such as "threads"
 * @property {number[]} ranks
 * @property {Gauge[]} gauges
 * @property {number} buckets
 * @property {number} bucketSpan microseconds
 * @property {{peak: number, unfreed: number, scores: number[]}} [heap] two metrics, and each bucket's size
 * @property {({offset: number, count: number, tick: number} | null)[]} [stretches] by metric, in `rest`
 * @property {number[] | null} sideRuns for a comparison, whose two tracks are its sides
 */
/**
 * Steps are stacks of places, and nodes are stacks of functions. Both come parents first, and the
 * nodes below node n are those from n + 1 up to end[n].
 * @typedef {{parent: Uint32Array, func: Uint32Array, end: Uint32Array, depth: Uint32Array, inlined: Uint8Array}} Nodes
 */
/**
 * @typedef {object} Steps
 * @property {Uint32Array} parent
 * @property {Uint32Array} place
 * @property {Uint32Array} node where a stack that ends here counts; 0 if the filters drop it
 * @property {Uint8Array | null} isHidden by the filters
 */
/** @typedef {{steps: Steps, nodes: Nodes}} Stacks */
/** @typedef {Awaited<ReturnType<typeof loadModel>>} Model */

export class NumberReader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  next() {
    let byte = this.bytes[this.at++];
    let value = byte & 127;
    for (let scale = 128; byte > 127; scale *= 128) {
      byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
    }
    return value;
  }
}

/** A place is a line of a function at one machine address. @param {NumberReader} reader */
function readPlaces(reader) {
  const count = reader.next() + 1;
  const columns = Array.from({ length: 5 }, () => new Uint32Array(count));
  for (let place = 1; place < count; place++) {
    for (const column of columns) column[place] = reader.next();
  }
  const [func, file, line, instruction, inlined] = columns;
  return { func, file, line, instruction, inlined };
}

/** @param {NumberReader} reader @param {ReturnType<typeof readPlaces>} places @returns {Stacks} */
function readStacks(reader, places) {
  const stepCount = reader.next() + 1;
  const nodeCount = reader.next();
  const [stepParent, stepPlace, stepNode] = [0, 0, 0].map(() => new Uint32Array(stepCount));
  const [parent, func, end, depth] = [0, 0, 0, 0].map(() => new Uint32Array(nodeCount));
  const inlined = new Uint8Array(nodeCount);
  for (let step = 1, node = 0; step < stepCount; step++) {
    const code = reader.next();
    const place = reader.next();
    stepParent[step] = step - (code >>> 1);
    stepPlace[step] = place;
    if (code & 1) {
      parent[++node] = stepNode[stepParent[step]];
      depth[node] = depth[parent[node]] + 1;
      func[node] = places.func[place];
      inlined[node] = 1;
    }
    inlined[node] &= places.inlined[place];
    stepNode[step] = node;
  }
  for (let node = nodeCount - 1; node >= 0; node--) {
    end[node] ||= node + 1;
    if (node) end[parent[node]] ||= end[node];
  }
  return {
    steps: { parent: stepParent, place: stepPlace, node: stepNode, isHidden: null },
    nodes: { parent, func, end, depth, inlined },
  };
}

/**
 * A cell is a step's cost in one metric, track and time bucket. Past the last metric come the
 * variances of the heap's metrics, in the same order.
 * @param {NumberReader} reader
 */
function readCells(reader) {
  const count = reader.next();
  const [step, track] = [new Uint32Array(count), new Uint32Array(count)];
  const [metric, bucket] = [new Uint16Array(count), new Uint16Array(count)];
  const cost = new Float64Array(count);
  for (let cell = 0, last = 0; cell < count; cell++) {
    step[cell] = last += reader.next();
    metric[cell] = reader.next();
    track[cell] = reader.next();
    bucket[cell] = reader.next();
    cost[cell] = reader.next();
  }
  return { step, metric, track, bucket, cost };
}

/**
 * A block of the heap, with the buckets in which it was allocated and freed, and those at whose
 * peaks it was live. Of the `bytes` that it stands for, `unseen` are those of other blocks.
 * @param {NumberReader} reader
 */
function readBlocks(reader) {
  return Array.from({ length: reader.next() }, () => {
    const [step, track, bytes, unseen, born, freed, firstLive, endLive] = Array.from(
      { length: 8 },
      () => reader.next(),
    );
    return { step, track, bytes, unseen, born, freed, firstLive, endLive };
  });
}

/** @param {string} base64 */
export async function loadModel(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const reader = new NumberReader(new Uint8Array(await new Response(stream).arrayBuffer()));
  const length = reader.next();
  const json = reader.bytes.subarray(reader.at, (reader.at += length));
  /** @type {Facts} */
  const facts = JSON.parse(new TextDecoder().decode(json));
  const places = readPlaces(reader);
  const stacks = readStacks(reader, places);
  const cells = readCells(reader);
  const blocks = facts.heap ? readBlocks(reader) : [];
  return {
    ...facts,
    // The sides of a comparison come as two trees.
    ...(facts.sideRuns ? restack(stacks) : stacks),
    functionByKey: new Map(facts.functions.map(({ key }, id) => [key, id])),
    places,
    cells,
    blocks,
    rest: reader.bytes.subarray(reader.at),
  };
}
