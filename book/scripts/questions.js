// Checks the answer to "Before you run it". The guide to writing an exercise shows both kinds.
"use strict";

/** An estimate is right within this share. */
const CLOSE_ENOUGH = 0.1;

function reply(output, isRight, ...words) {
  output.className = isRight ? "right" : "wrong";
  output.replaceChildren(isRight ? "✓ Right. " : "✗ Not quite. ", ...words);
}

/** The figure comes from the references, which `grader book` has put above the question. */
function askForNumber(question, output) {
  const { element, UNITS } = leaklings;
  const { figure, unit, per = 1 } = question.dataset;
  const isAbove = (other) => other.compareDocumentPosition(question) & Node.DOCUMENT_POSITION_FOLLOWING;
  const figures = [...document.querySelectorAll(".figures")].findLast(isAbove);
  const bytes = Number(figures.getAttribute(`data-${figure}`) ?? NaN) / per;

  const input = element("input", { type: "text", inputMode: "decimal", ariaLabel: `Your answer, in ${unit}` });
  const form = element("form", {}, input, ` ${unit} `, element("button", {}, "Check"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    // A comma before three digits groups them, and any other is a decimal point.
    const typed = input.value.replace(/,(?=\d{3}\b)/g, "").replace(",", ".");
    const [, number, typedUnit] = typed.match(/^\s*(\d*\.?\d+)\s*([a-z]*)\s*$/i) ?? [];
    const isTheUnit = (name) => name[0] === (typedUnit || unit)[0].toUpperCase();
    const ratio = (number * UNITS[Object.keys(UNITS).find(isTheUnit)]) / bytes;
    if (Number.isNaN(ratio)) {
      output.className = "";
      output.replaceChildren(`Type a number of ${unit}, such as 12.5.`);
    } else if (Math.abs(ratio - 1) <= CLOSE_ENOUGH) {
      reply(output, true, `The recorded run has ${leaklings.formatBytes(bytes)}.`);
    } else {
      reply(output, false, `That is too ${ratio > 1 ? "high" : "low"}.`);
    }
  });
  return form;
}

/** The choices are a task list with the right one ticked. An item below a choice is its reply. */
function askForChoice(question, output) {
  const { element } = leaklings;
  const list = question.querySelector("ul");
  const choices = [...list.children].map((item) => {
    const [box, replies] = [item.querySelector("input"), item.querySelector("ul")];
    const words = [...(replies?.firstElementChild.childNodes ?? [])];
    box.remove();
    replies?.remove();
    const radio = element("input", { type: "radio", name: "choice" });
    radio.addEventListener("change", () => reply(output, box.checked, ...words));
    return element("label", {}, radio, " ", ...item.childNodes);
  });
  list.remove();
  return element("form", {}, ...choices);
}

for (const question of document.querySelectorAll(".question")) {
  const output = leaklings.element("output");
  const ask = question.dataset.figure ? askForNumber : askForChoice;
  question.append(ask(question, output), output);
  leaklings.keepKeys(question);
}
