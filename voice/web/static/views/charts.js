// A session's latency and context, drawn from its traces. Any program may have written those.

import { h, svg } from "../dom.js";
import { count, duration, number, short } from "../format.js";

// Each timing counts from the end of the user's input to the end of its stage.
const STAGES = { heard_ms: "Hearing", recalled_ms: "Recall", first_token_ms: "Model", first_audio_ms: "Voice" };
const EDITS = [
  [/^compact/, "compaction", "Compaction"],
  [/^(clear_tool|drop_turns|shorten)/, "clearing", "Clearing"],
];

export const amount = (value) => (Number.isFinite(value) && value > 0 ? value : 0);

const legend = (entries) =>
  h("p.legend", {}, entries.map(([kind, label]) => h("span", {}, h(`i.${kind}`), label)));

function stages(trace) {
  let reached = 0;
  return Object.entries(STAGES).flatMap(([key, name], index) => {
    if (!Number.isFinite(trace.timings?.[key])) return [];
    const start = reached;
    reached = Math.max(start, trace.timings[key]);
    return { kind: `stage${index}`, name, start, end: reached };
  });
}

export function waterfall(traces) {
  const turns = traces.map(stages).filter((turn) => turn.length);
  if (!turns.length) return null;
  const longest = turns.reduce((most, turn) => Math.max(most, turn.at(-1).end), 1);
  const row = (turn, index) => {
    const label = turn.map(({ name, start, end }) => `${name} ${duration(end - start)}`).join(", ");
    const bar = ({ kind, start, end }) =>
      h(`i.${kind}`, { "--from": start / longest, "--size": (end - start) / longest });
    return h(
      "li",
      {},
      h("span.who", {}, `Turn ${index + 1}`),
      h("span.bars", { role: "img", "aria-label": label }, turn.map(bar)),
      h("span.who", {}, duration(turn.at(-1).end)),
      h("span.who.stages", { "aria-hidden": "true" }, label),
    );
  };
  return h(
    "figure.card",
    {},
    h("figcaption", {}, "Time to each reply"),
    legend(Object.values(STAGES).map((name, index) => [`stage${index}`, name])),
    h("ol.waterfall", { tabindex: 0, "aria-label": "Turns" }, turns.map(row)),
  );
}

export function tokenPlot(traces) {
  const [sizes, marks] = [[], []];
  for (const trace of traces) {
    const types = Array.isArray(trace.edits) ? trace.edits.map((edit) => String(edit?.type)) : [];
    for (const [pattern, kind, name] of EDITS) {
      // An edit comes before the size that it leads to, which may be the next turn's.
      if (types.some((type) => pattern.test(type))) marks.push({ kind, name, turn: sizes.length });
    }
    if (amount(trace.context_tokens)) sizes.push(trace.context_tokens);
  }
  if (!sizes.length) return null;
  const top = sizes.reduce((most, size) => Math.max(most, size));
  const x = (turn) => (100 * (turn + 0.5)) / sizes.length;
  const points = sizes.map((size, turn) => `${x(turn)},${100 - (100 * size) / top}`).join(" ");
  const mark = ({ kind, name, turn }) =>
    svg(
      "path",
      { class: `mark ${kind}`, d: `M${x(turn - (kind === "compaction" ? 0.5 : 0.35))} 0v100` },
      svg("title", {}, `${name} at turn ${turn + 1}`),
    );
  const tally = EDITS.map(([, kind]) => [kind, count(marks.filter((m) => m.kind === kind).length, kind)]);
  const label = `${count(sizes.length, "turn")}: ${number(sizes[0])} tokens at first, ${number(top)} at most, ${number(sizes.at(-1))} at last`;
  return h(
    "figure.card",
    {},
    h("figcaption", {}, "Tokens in context, by turn"),
    legend(tally),
    h(
      "div.plot",
      {},
      h("div.axis.who", { "aria-hidden": "true" }, [top, top / 2, 0].map((n) => h("span", {}, short(n)))),
      svg(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
        svg("path", { class: "grid", d: "M0 0h100M0 50h100M0 100h100" }),
        svg("polygon", { points: `${x(0)},100 ${points} ${x(sizes.length - 1)},100` }),
        svg("polyline", { points }),
        // Strokes of no length stay round dots however the plot is stretched.
        sizes.length <= 40 && svg("path", { class: "dots", d: points.replace(/\S+/g, "M$&h0") }),
        marks.map(mark),
      ),
    ),
  );
}
