"use strict";
// What the report and the tasks share. Users' text is only ever set as text, never as HTML.
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const DATA = JSON.parse(byId("data").dataset.json);

function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

// A function of one text that works each answer out once.
function remembering(work) {
  const known = new Map();
  return (text) => {
    if (!known.has(text)) known.set(text, work(text));
    return known.get(text);
  };
}

// A browser may refuse storage to a file, and the reader must then be told.
function withStorage(action) {
  try {
    return action();
  } catch {
    byId("unkept").hidden = false;
  }
}
const recall = () => withStorage(() => JSON.parse(localStorage.getItem(DATA.store)));
const keep = (work) => withStorage(() => localStorage.setItem(DATA.store, JSON.stringify(work)));

// Work that the browser keeps is safe when the page closes. Any other is worth a question.
function askBeforeLosing(isUnsaved) {
  addEventListener("beforeunload", (event) => {
    if (!byId("unkept").hidden && isUnsaved()) event.preventDefault();
  });
}

// An apostrophe keeps a spreadsheet from running a cell. The library takes it off again.
const inert = (cell) => String(cell).replace(/^(?='*[=+\-@＝＋－＠])/, "'");
const fromInert = (cell) => cell.replace(/^'(?='*[=+\-@＝＋－＠])/, "");

function saveTable(name, rows) {
  const lines = rows.map((row) => row.map((cell) => `"${inert(cell).replaceAll('"', '""')}"`));
  const file = new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" });
  Object.assign(make("a"), { href: URL.createObjectURL(file), download: name }).click();
}
