// The Markdown of other assistants' replies, as elements. Nothing in it can load or run anything.

import { h } from "./dom.js";

const INLINE = /`([^`\n]{1,500})`|\*\*(\S[^\n]{0,500}?)\*\*|(?<![\w*])\*([^\s*][^*\n]{0,500})\*(?!\w)|\[([^\]\n]{1,300})\]\((https?:\/\/[^\s)]{1,2000})\)/g;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +(.*)/;
const FENCE = /^\s*```/;

function inline(text) {
  const parts = [];
  let at = 0;
  for (const { 0: whole, 1: code, 2: bold, 3: slanted, 4: label, 5: href, index } of text.matchAll(INLINE)) {
    const link = href && h("a", { href, target: "_blank", rel: "noreferrer", title: href }, label);
    parts.push(text.slice(at, index), link ?? (code ? h("code", {}, code) : bold ? h("strong", {}, inline(bold)) : h("em", {}, slanted)));
    at = index + whole.length;
  }
  return [parts, text.slice(at)];
}

function table(lines) {
  const row = (line, index) =>
    h("tr", {}, line.trim().replace(/^\||\|$/g, "").split("|").map((cell) => h(index ? "td" : "th", {}, inline(cell.trim()))));
  return h("table", { tabindex: 0 }, lines.filter((line) => !/^[\s|:-]+$/.test(line)).map(row));
}

function list(lines) {
  const items = lines.map((line) => ITEM.exec(line));
  const start = parseInt(items[0][2]);
  return h(
    Number.isNaN(start) ? "ul" : "ol",
    { start: start > 1 && start },
    items.map(([, indent, , text]) => h(indent > items[0][1] ? "li.inner" : "li", {}, inline(text))),
  );
}

export function markdown(text) {
  const [lines, blocks] = [text.split("\n"), []];
  let at = 0;
  function run(test) {
    const from = at;
    while (at < lines.length && test(lines[at])) at++;
    return lines.slice(from, at);
  }
  while (at < lines.length) {
    const line = lines[at];
    if (ITEM.test(line)) blocks.push(list(run((one) => ITEM.test(one))));
    else if (line.startsWith("|")) blocks.push(table(run((one) => one.startsWith("|"))));
    else {
      at++;
      if (FENCE.test(line)) {
        blocks.push(h("pre", {}, run((one) => !FENCE.test(one)).join("\n")));
        at++;
      } else if (/^#{1,6} /.test(line)) blocks.push(h("p", {}, h("strong", {}, inline(line.replace(/^#+ /, "")))));
      else if (line.startsWith(">")) blocks.push(h("blockquote", {}, inline(line.slice(1).trim())));
      else if (/^[-*_]{3,}\s*$/.test(line)) blocks.push(h("hr"));
      else if (line.trim()) blocks.push(h("p", {}, inline(line)));
    }
  }
  return blocks;
}
