// Where a transformer's memory goes. scripts/check_pages.py holds these figures against the engine.
"use strict";

/** The bytes of the parts of a GPT-2, for one batch. transformers.md explains each term. */
function partsOf({ width, heads, vocabulary, context, batch, autocast, scores, checkpoint }) {
  const tokens = batch * context;
  const activation = tokens * width;
  const square = tokens * context * heads;
  const logits = tokens * vocabulary;
  const table = 4 * vocabulary * width;

  // A block's two norms save f32 whatever the precision. So does softmax, before its result is cast.
  const float = autocast ? 2 : 4;
  const attention = scores ? square * (autocast ? 6 : 4) : 4 * tokens * heads;
  const block = activation * (2 * 4 + 14 * float) + 16 * tokens + attention;
  const blockCopies = autocast ? 2 * 12 * width ** 2 : 0;

  // Backward through a block needs gradients as wide as its MLP. Later it needs three tensors of the scores' size,
  // but by then the MLP's activations are released.
  const inTheMlp = 24 * activation;
  const inAttention = scores ? square * (autocast ? 10 : 12) - 9 * activation * float : 0;
  return {
    input: 4 * activation,
    weights: { embedding: table, block: 4 * (12 * width ** 2 + 13 * width), head: table + 8 * width },
    inBlock: checkpoint ? 4 * activation : block,
    inHead: activation * (4 + float) + 8 * tokens + logits * (autocast ? 6 : 4),
    blockCopies: checkpoint ? 0 : blockCopies,
    headCopy: autocast ? table / 2 : 0,
    again: block + blockCopies,
    working: { mlp: inTheMlp, attention: inAttention, loss: logits * (autocast ? 4 : 8) },
    logits: logits * float,
  };
}

function highest(moments) {
  const [moment, peak] = Object.entries(moments).reduce((a, b) => (b[1] > a[1] ? b : a));
  return { moment, peak };
}

/** One training step under AdamW, on one card and with one batch. Its gradients come as backward goes. */
function transformerMemory(model) {
  const { layers, checkpoint, fused } = model;
  const parts = partsOf(model);
  const { embedding, block, head } = parts.weights;
  const { inHead, again } = parts;
  const weights = embedding + layers * block + head;
  const inBlocks = layers * parts.inBlock;
  const copies = layers * parts.blockCopies + parts.headCopy;
  const saved = inBlocks + copies + inHead;
  const stillSaved = saved - inHead - parts.headCopy;
  const working = Math.max(parts.working.mlp, parts.working.attention);
  const always = 3 * weights;
  const moments = {
    "the loss's backward": always + saved + parts.working.loss,
    "the last block's backward": always + head + stillSaved + (checkpoint ? again : 0) + working,
    "the first block's backward": always + weights - embedding + again + working,
    "the update": always + weights + (fused ? 0 : weights),
  };
  return { weights, gradients: weights, state: 2 * weights, inBlocks, inHead, copies, saved, ...highest(moments) };
}

/** A card of one stage of a pipeline, counted from 0. Its gradients are always there. many-gpus.md has the schemes. */
function cardMemory(model, stage) {
  const { layers, width, checkpoint, fused, autocast, cards, zero, stages, microBatches } = model;
  const parts = partsOf(model);
  const { embedding, block, head } = parts.weights;
  const [isFirst, isLast, blocks, ranks] = [stage === 0, stage === stages - 1, layers / stages, cards / stages];
  const whole = (isFirst ? embedding : 0) + blocks * block + (isLast ? head : 0);
  const shardedFrom = (level) => (zero >= level ? whole / ranks : whole);
  const [state, gradients, weights] = [2 * shardedFrom(1), shardedFrom(2), shardedFrom(3)];
  const always = weights + gradients + state;

  // With one forward and one backward in turn, a stage holds a micro-batch for itself and for each stage after it.
  const inFlight = Math.min(stages - stage, microBatches);
  const inBlocks = inFlight * blocks * parts.inBlock;
  const blockCopies = inFlight * blocks * parts.blockCopies;
  const [inHead, headCopy] = isLast ? [parts.inHead, parts.headCopy] : [0, 0];
  // The stage's outputs, which its graphs end in, and an input that has come early.
  const waiting = (checkpoint || isLast ? 0 : inFlight) + (!isFirst && microBatches > inFlight ? 1 : 0);
  const held = always + inBlocks + blockCopies + waiting * parts.input;

  // While a layer's backward runs, its gradients are whole, and so are its weights.
  const unsharded = (layer) => (zero >= 2 ? layer : 0) + (zero === 3 ? layer : 0);
  // A matrix's gradient is made apart, and then added to those.
  const made = (matrix) => (autocast ? matrix / 2 : matrix);
  const working = Math.max(parts.working.mlp + made(parts.input + 16 * width ** 2), parts.working.attention);
  const forTheHead = Math.max(parts.logits + headCopy, autocast ? head : 0) + made(head) + 3 * parts.input;
  const laterBatches = (inFlight - 1) * blocks * (parts.inBlock + parts.blockCopies);
  const moments = {
    "the loss's backward": isLast ? held + unsharded(head) + inHead + headCopy + parts.working.loss : 0,
    "the head's backward": isLast ? held + unsharded(head) + forTheHead : 0,
    "a block's backward": held + unsharded(block) + (checkpoint ? parts.again : 0) + working,
    "the embedding's backward": isFirst ? always + laterBatches + unsharded(embedding) + embedding + 2 * parts.input : 0,
    "the update": always + (fused ? 0 : state / 2),
  };
  return { weights, gradients, state, inBlocks, inHead, copies: blockCopies + headCopy, ...highest(moments) };
}

/** A card of each stage, and the bytes that all cards send in a step. */
function jobMemory(chosen) {
  // The engine can let go of a gathered block only by running it again, so nothing else could be tested.
  const model = { ...chosen, checkpoint: chosen.checkpoint || chosen.zero === 3 };
  const { layers, cards, zero, stages, microBatches } = model;
  const { input, weights } = partsOf(model);
  const whole = weights.embedding + layers * weights.block + weights.head;
  const ranks = cards / stages;
  // What is gathered or reduce-scattered. The head stays gathered for its backward, which comes at once.
  const collected = [2 * whole, 2 * whole, (microBatches + 1) * whole, microBatches * (3 * whole - weights.head)][zero];
  const traffic = (ranks - 1) * collected + 2 * (stages - 1) * ranks * microBatches * input;
  const isPlain = cards === 1 && zero === 0 && microBatches === 1;
  const ofStage = (_, stage) => (isPlain ? transformerMemory(model) : cardMemory(model, stage));
  return { parameters: whole / 4, traffic, byStage: Array.from({ length: stages }, ofStage) };
}

/** The shapes of well-known models. Each is still counted as a GPT-2 of that shape. */
const PRESETS = {
  "GPT-2": { layers: 12, width: 768, heads: 12, vocabulary: 50257, context: 1024 },
  "GPT-2 XL": { layers: 48, width: 1600, heads: 25, vocabulary: 50257, context: 1024 },
  "Pythia 1B": { layers: 16, width: 2048, heads: 8, vocabulary: 50304, context: 2048 },
  "Llama 2 7B": { layers: 32, width: 4096, heads: 32, vocabulary: 32000, context: 4096 },
  "Llama 2 13B": { layers: 40, width: 5120, heads: 40, vocabulary: 32000, context: 4096 },
};

/** `4k` is 4,096, as people say of a context. */
function readSize(text) {
  const [, number, thousands] = text.match(/^(.*?)(k?)\s*$/i);
  return leaklings.readNumber(number) * (thousands ? 1024 : 1);
}

const MOST_STAGES = 64;

/** The first field that is wrong, and why; or nothing. */
function findProblem(model, fields) {
  const isWrong = ({ name }) => !(Number.isInteger(model[name]) && model[name] > 0 && model[name] < 2 ** 31);
  const wrong = fields.filter((field) => field.type === "text").find(isWrong);
  if (wrong) return [wrong.name, `“${wrong.labels[0].textContent.trim()}” must be a whole number above zero, such as 8 or 4k.`];
  if (model.width % model.heads) {
    return ["heads", `“heads” must divide the width: ${model.width} cannot be shared out among ${model.heads}.`];
  }
  if (model.stages > MOST_STAGES) return ["stages", `“pipeline stages” may be at most ${MOST_STAGES}.`];
  const uneven = ["cards", "layers"].find((name) => model[name] % model.stages);
  if (uneven) {
    return ["stages", `“pipeline stages” must divide the ${uneven}: ${model[uneven]} cannot be shared out among ${model.stages}.`];
  }
  if (model.zero > 0 && model.cards === model.stages) {
    return ["cards", `ZeRO shards among the cards of one pipeline stage, so it needs at least ${2 * model.stages} cards.`];
  }
  return [];
}

/** The terms of the fullest card, and what follows from them. */
function describe(model) {
  const { element } = leaklings;
  const bytes = (count) => leaklings.formatBytes(count);
  const { parameters, traffic, byStage } = jobMemory(model);
  const fullest = byStage.reduce((a, b) => (b.peak > a.peak ? b : a));
  const row = ([name, size]) =>
    element(
      "tr",
      {},
      element("td", {}, name),
      element("td", { style: "text-align: right" }, bytes(size)),
      element("td", {}, element("meter", { max: fullest.peak, value: size, ariaHidden: true })),
    );
  const table = (rows) => element("table", {}, ...rows.map(row));
  const terms = table([
    ["weights", fullest.weights],
    ["gradients", fullest.gradients],
    ["AdamW's state", fullest.state],
    ["saved by the blocks", fullest.inBlocks],
    ["saved by the head and the loss", fullest.inHead],
    ["bf16 copies of weights", fullest.copies],
  ]);
  const count = parameters.toLocaleString("en", { notation: "compact" });
  const where = model.stages > 1 ? ` on a card of stage ${byStage.indexOf(fullest) + 1}` : model.cards > 1 ? " on each card" : "";
  const peak = element("strong", {}, bytes(fullest.peak));
  const parts = [terms, element("p", {}, `With ${count} parameters, the peak is `, peak, `${where}, in ${fullest.moment}.`)];
  if (model.zero === 3 && !model.checkpoint) parts.push(element("p", {}, "ZeRO 3 is counted with checkpoints."));
  if (model.stages > 1) parts.push(table(byStage.map((card, stage) => [`the peak of stage ${stage + 1}`, card.peak])));
  if (model.cards > 1) {
    const rows = (model.batch * model.microBatches * model.cards) / model.stages;
    const text = `A step trains on ${rows} ${rows > 1 ? "rows" : "row"}, and the cards send ${bytes(traffic)} between them.`;
    parts.push(element("p", { className: "traffic" }, text));
  }
  return parts;
}

function calculate(calculator) {
  const { element } = leaklings;
  const form = calculator.querySelector("form");
  const output = calculator.querySelector("output");
  const inputs = [...form.querySelectorAll("input, select")];
  const presets = element("select", {}, ...["your own", ...Object.keys(PRESETS)].map((it) => element("option", {}, it)));
  form.prepend(element("label", {}, "model ", presets));
  presets.addEventListener("input", () => {
    for (const [name, size] of Object.entries(PRESETS[presets.value] ?? {})) form.elements[name].value = size;
  });

  function show() {
    const value = (input) => [input.name, input.type === "checkbox" ? input.checked : readSize(input.value)];
    const model = Object.fromEntries(inputs.map(value));
    const isTheModel = (name) => Object.entries(PRESETS[name]).every(([field, size]) => model[field] === size);
    presets.value = Object.keys(PRESETS).find(isTheModel) ?? "your own";
    const [wrongField, problem] = findProblem(model, inputs);
    inputs.forEach((input) => (input.ariaInvalid = input.name === wrongField));
    if (problem) {
      output.replaceChildren(element("p", {}, problem));
      return;
    }
    output.replaceChildren(...describe(model));
  }

  form.addEventListener("input", show);
  form.addEventListener("submit", (event) => event.preventDefault());
  leaklings.onReturn(show);
  leaklings.keepKeys(calculator);
  show();
}

document.querySelectorAll(".calculator").forEach(calculate);
