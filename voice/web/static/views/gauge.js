// How full the model's context is, against the sizes at which it gets shortened.

import { h } from "../dom.js";
import { number, short } from "../format.js";

const NAMES = { clear_tools: "clears tools at", compact: "compacts at", window: "window" };

export function gauge(tokens, thresholds) {
  const marks = Object.entries(thresholds).sort(([, a], [, b]) => a - b);
  const full = Math.max(tokens, ...Object.values(thresholds), 1);
  const limits = marks.map(([kind, size]) => `${NAMES[kind] ?? kind} ${short(size)}`);
  const text = [`${number(tokens)} tokens`, ...limits].join(" · ");
  return [
    h(
      "div.track",
      {
        role: "meter",
        "aria-label": "Context",
        "aria-valuenow": tokens,
        "aria-valuemax": full,
        "aria-valuetext": text,
        "--at": tokens / full,
      },
      marks.map(([, size]) => h("i", { "--at": size / full })),
    ),
    h("span", { "aria-hidden": "true" }, text),
  ];
}
