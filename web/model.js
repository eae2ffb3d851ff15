// Decodes the profile that src/formats/page*.c put in the page.

/** @typedef {"code" | "loop" | "kernel" | "waiting" | "uncertain"} Kind */
/** @typedef {{name: string, label: string, module: string, file: number, line: number, kind: Kind}} Func */
/** @typedef {{name: string, unit: string, unitKind: "time" | "bytes" | "count" | "other"}} Metric */
/** @typedef {[address: string, text: string, loops: number, at: number, after: number]} Instruction */
/** @typedef {[least: number, mean: number, most: number, runs: number, rankWithMost: number | null]} Spread */
/** @typedef {{name: string, isRate: boolean, points: (Spread | null)[]}} Gauge in bytes, by bucket */
/**
 * @typedef {object} Facts
 * @property {string} heading
 * @property {Metric[]} metrics
 * @property {number} metric
 * @property {{name: string, steps: [operation: string, operand: number][]}[]} derived
 * @property {Func[]} functions
 * @property {Record<string, {path: string, problem: string, lines: Record<string, string>}>} sources
 * @property {Instruction[][]} listings
 * @property {string[]} tracks
 * @property {Gauge[]} gauges
 * @property {number} buckets
 * @property {number} bucketSpan microseconds
 * @property {{peak: number, unfreed: number, scores: number[]}} [heap] two metrics, and each bucket's size
 * @property {number[] | null} sideRuns for a comparison, whose two tracks are its sides
 */
/** @typedef {Awaited<ReturnType<typeof loadModel>>} Model */

class NumberReader {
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
  const [func, file, line, location, inlined] = columns;
  return { func, file, line, location, inlined };
}

/**
 * Steps are stacks of places, and nodes are stacks of functions. Both come parents first, and the
 * nodes below node n are those from n + 1 up to end[n].
 * @param {NumberReader} reader
 * @param {ReturnType<typeof readPlaces>} places
 */
function readStacks(reader, places) {
  const stepCount = reader.next() + 1;
  const nodeCount = reader.next();
  const [stepParent, stepPlace, stepNode] = [0, 0, 0].map(() => new Uint32Array(stepCount));
  const [parent, func, end] = [0, 0, 0].map(() => new Uint32Array(nodeCount));
  const inlined = new Uint8Array(nodeCount);
  for (let step = 1, node = 0; step < stepCount; step++) {
    const code = reader.next();
    const place = reader.next();
    stepParent[step] = step - (code >>> 1);
    stepPlace[step] = place;
    if (code & 1) {
      parent[++node] = stepNode[stepParent[step]];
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
    steps: { parent: stepParent, place: stepPlace, node: stepNode },
    nodes: { parent, func, end, inlined },
  };
}

/** A cell is a step's cost in one metric, track and time bucket. @param {NumberReader} reader */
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
 * peaks it was live.
 * @param {NumberReader} reader
 */
function readBlocks(reader) {
  return Array.from({ length: reader.next() }, () => {
    const [step, track, bytes, born, freed, firstLive, endLive] = Array.from({ length: 7 }, () =>
      reader.next(),
    );
    return { step, track, bytes, born, freed, firstLive, endLive };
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
  return { ...facts, places, ...stacks, cells, blocks: facts.heap ? readBlocks(reader) : [] };
}
