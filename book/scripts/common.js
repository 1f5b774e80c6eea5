// What the book's other scripts share.
"use strict";

const leaklings = {
  UNITS: { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40 },

  /** A new element. A string among the children stays text. */
  element(tag, properties = {}, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  },

  /** Three digits, as the grader prints them. */
  formatBytes(bytes) {
    const [unit, size] = Object.entries(this.UNITS).findLast(([, size]) => size <= Math.max(bytes, 1));
    return `${Number((bytes / size).toPrecision(3))} ${unit}`;
  },

  /** mdBook turns the page on an arrow key, which a widget needs for itself. */
  keepKeys(widget) {
    widget.addEventListener("keydown", (event) => event.stopPropagation());
  },
};
