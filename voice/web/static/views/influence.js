// A picture of one memory: what it came from on one side, and what it shaped on the other.

import { get } from "../api.js";
import { h, svg, words } from "../dom.js";
import { lazy, paged } from "../lists.js";
import { item } from "./lines.js";

const SHOWN = 4;

/** Curves from the middle of each of `rows` equal rows to the middle of the far edge. */
function fan(rows, mirrored) {
  const [near, far] = mirrored ? [1, 0] : [0, 1];
  const curve = (_, row) => {
    const y = (row + 0.5) / rows;
    return `M${near} ${y}C.5 ${y} .5 .5 ${far} .5`;
  };
  return svg(
    "svg",
    { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("path", { d: Array.from({ length: rows }, curve).join("") }),
  );
}

export async function influence(id, text) {
  const ask = (way, limit, offset) => get(`influence/${way}`, { id, limit, offset });
  const [why, impact] = await Promise.all(["why", "impact"].map((way) => ask(way, SHOWN + 1)));
  const side = (label, found, none) =>
    h(
      "div.side",
      { role: "group", "aria-label": label },
      found.length ? found.slice(0, SHOWN).map(item) : h("p.who", {}, none),
    );
  const rest = (label, way, found) =>
    found.length > SHOWN &&
    lazy(label, () => paged(`${way} ${id}`, (limit, offset) => ask(way, limit, offset + SHOWN), item), { key: `${way} ${id}` });
  return h(
    "figure.card",
    {},
    h("figcaption", {}, "Where it came from, and what it shaped"),
    h(
      "div.influence",
      {},
      side("Sources", why, "No message is behind it."),
      fan(Math.min(why.length, SHOWN)),
      words("p.centre", text),
      fan(Math.min(impact.length, SHOWN), true),
      side("Influence", impact, "No reply has drawn on it yet."),
    ),
    rest("More sources", "why", why),
    rest("More that it shaped", "impact", impact),
  );
}
