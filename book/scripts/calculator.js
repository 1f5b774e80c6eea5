// Where a transformer's memory goes. scripts/check_pages.py holds these figures against the engine.
"use strict";

/** The bytes of one training step of a GPT-2 under AdamW. The chapter explains each term. */
function transformerMemory({ layers, width, heads, vocabulary, context, batch, autocast, scores, checkpoint, fused }) {
  const tokens = batch * context;
  const weights = 4 * (layers * (12 * width ** 2 + 13 * width) + 2 * vocabulary * width + 2 * width);
  const blockWeights = 4 * 12 * width ** 2;
  const headWeights = 4 * vocabulary * width;
  const activation = tokens * width;
  const square = tokens * context * heads;
  const logits = tokens * vocabulary;

  // A block's two norms save f32 whatever the precision. So does softmax, before its result is cast.
  const float = autocast ? 2 : 4;
  const attention = scores ? square * (autocast ? 6 : 4) : 4 * tokens * heads;
  const block = activation * (2 * 4 + 14 * float) + 16 * tokens + attention;
  const blockCopies = autocast ? blockWeights / 2 : 0;
  const inBlocks = layers * (checkpoint ? 4 * activation : block);
  const copies = (checkpoint ? 0 : layers * blockCopies) + (autocast ? headWeights / 2 : 0);
  const inHead = activation * (4 + float) + 8 * tokens + logits * (autocast ? 6 : 4);
  const saved = inBlocks + copies + inHead;

  // Backward through a block needs gradients as wide as its MLP. Later it needs three tensors of the scores' size,
  // but by then the MLP's activations are released.
  const inTheMlp = 24 * activation;
  const inAttention = scores ? square * (autocast ? 10 : 12) - 9 * activation * float : 0;
  const working = Math.max(inTheMlp, inAttention);
  const again = block + blockCopies;
  const stillSaved = saved - inHead - (autocast ? headWeights / 2 : 0);
  const always = 3 * weights;
  const moments = {
    "the loss's backward": always + saved + logits * (autocast ? 4 : 8),
    "the last block's backward": always + headWeights + stillSaved + (checkpoint ? again : 0) + working,
    "the first block's backward": always + weights - headWeights + again + working,
    "the update": always + weights + (fused ? 0 : weights),
  };
  const [moment, peak] = Object.entries(moments).reduce((a, b) => (b[1] > a[1] ? b : a));
  return { weights, inBlocks, inHead, copies, saved, moment, peak };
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

/** The first field that is wrong, and why; or nothing. */
function findProblem(model) {
  const isWrong = ([, value]) => typeof value === "number" && !(Number.isInteger(value) && value > 0 && value < 2 ** 31);
  const [name] = Object.entries(model).find(isWrong) ?? [];
  if (name) return [name, `“${name}” must be a whole number above zero, such as 8 or 4k.`];
  if (model.width % model.heads) {
    return ["heads", `“heads” must divide the width: ${model.width} cannot be shared out among ${model.heads}.`];
  }
  return [];
}

function calculate(calculator) {
  const { element } = leaklings;
  const form = calculator.querySelector("form");
  const output = calculator.querySelector("output");
  const inputs = [...form.querySelectorAll("input")];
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
    const [wrongField, problem] = findProblem(model);
    inputs.forEach((input) => (input.ariaInvalid = input.name === wrongField));
    if (problem) {
      output.replaceChildren(element("p", {}, problem));
      return;
    }
    const memory = transformerMemory(model);
    const row = ([name, bytes]) =>
      element(
        "tr",
        {},
        element("td", {}, name),
        element("td", { style: "text-align: right" }, leaklings.formatBytes(bytes)),
        element("td", {}, element("meter", { max: memory.peak, value: bytes, ariaHidden: true })),
      );
    const rows = [
      ["weights", memory.weights],
      ["gradients", memory.weights],
      ["AdamW's state", 2 * memory.weights],
      ["saved by the blocks", memory.inBlocks],
      ["saved by the head and the loss", memory.inHead],
      ["bf16 copies of weights", memory.copies],
    ];
    const parameters = (memory.weights / 4).toLocaleString("en", { notation: "compact" });
    const peak = element("strong", {}, leaklings.formatBytes(memory.peak));
    output.replaceChildren(
      element("table", {}, ...rows.map(row)),
      element("p", {}, `With ${parameters} parameters, the peak is `, peak, `, in ${memory.moment}.`),
    );
  }

  form.addEventListener("input", show);
  form.addEventListener("submit", (event) => event.preventDefault());
  leaklings.onReturn(show);
  leaklings.keepKeys(calculator);
  show();
}

document.querySelectorAll(".calculator").forEach(calculate);
