// Naming, merging and setting aside. `rows` are those of the file of names, one for each of the
// model's own topics. Topics with the same `merged_as` are one merge. A merge that has no name has
// one such as "topic_2+5" there, which follows its members.
const EDITED = ["name", "merged_as", "set_aside"];
const UNNAMED = /^topic_\d+(\+\d+)+$/i;
const same = (name) => name.normalize().toLowerCase();
const tidy = (name) => name.trim().replace(/\s+/g, " ");
const editsOf = (table) => table.map((row) => Object.fromEntries(EDITED.map((key) => [key, row[key]])));
const signature = (table) => JSON.stringify(editsOf(table));

let rows;
let saved; // the signature of the rows that were last saved

function restore() {
  const work = recall();
  rows = DATA.rows.map((row, k) => ({ ...row, ...work?.edits[k] }));
  saved = work?.saved;
}

function store() {
  keep({ edits: editsOf(rows), saved });
}

const isUnsaved = () => signature(rows) !== (saved ?? signature(DATA.rows));

// The members of a topic's merge, or the topic alone.
function groupOf(table, k) {
  const name = table[k].merged_as;
  return name ? [...table.keys()].filter((j) => table[j].merged_as === name) : [k];
}
const keptOf = (table, k) => groupOf(table, k).filter((j) => !table[j].set_aside);
const typedName = (row) => (UNNAMED.test(row.merged_as) ? "" : row.merged_as);

// A merge of one topic is kept only for its name, so that another topic can be added to it.
function setMerge(table, members, name) {
  const unnamed = members.length > 1 ? `topic_${members.toSorted((a, b) => a - b).join("+")}` : "";
  for (const j of members) table[j].merged_as = name && !UNNAMED.test(name) ? name : unnamed;
}

// The library's own rules, so that it accepts every file that this page saves.
function faultOf(table) {
  const owners = new Map(table.map((_, k) => [`topic_${k}`, k]));
  for (const name of DATA.reserved) owners.set(same(name), -1);
  const aside = [...table.keys()].filter((k) => table[k].set_aside);
  const claims = table.map((row, k) => [row.name, [k]]);
  for (const k of table.keys()) {
    if (groupOf(table, k)[0] === k) claims.push([table[k].merged_as, [...groupOf(table, k), ...aside]]);
  }
  for (const [name, members] of claims.filter(([name]) => name)) {
    if (owners.has(same(name)) && !members.includes(owners.get(same(name)))) return "That name is taken.";
    owners.set(same(name), members[0]);
  }
  const left = [...table.keys()].filter((k) => keptOf(table, k)[0] === k);
  return left.length < 2 ? "At least two topics must be left." : "";
}

// Each changes a copy of the rows, and may give the reason for refusing.
const EDITS = {
  name(table, k, { value }) {
    table[k].name = tidy(value);
  },
  merged(table, k, { value }) {
    const members = groupOf(table, k);
    const name = tidy(value);
    const isTaken = (row, j) => same(row.merged_as) === same(name) && !members.includes(j);
    if (name && table.some(isTaken)) return "That name is taken.";
    setMerge(table, members, name);
  },
  add(table, k, { form }) {
    const { value } = form.elements.partner;
    if (value === "") return "First choose a topic to add.";
    const name = typedName(table[k]) || typedName(table[+value]);
    setMerge(table, [...groupOf(table, k), ...groupOf(table, +value)], name);
  },
  remove(table, k, { value }) {
    const others = groupOf(table, k).filter((j) => j !== +value);
    const name = typedName(table[k]);
    table[+value].merged_as = "";
    // A name that the merge took from this member leaves with it.
    const isItsOwn = same(name) === same(table[+value].name || `topic_${value}`);
    setMerge(table, others, isItsOwn ? "" : name);
  },
  aside(table, k, { checked }) {
    table[k].set_aside = checked ? "yes" : "";
  },
};

// The topic whose merge a card shows. A merged topic's card follows the merge as it changes.
function topicOf(card) {
  const written = DATA.members[card.dataset.number];
  if (!written) return +card.dataset.number;
  const name = typedName(DATA.rows[written[0]]);
  const isTogether = (k) => groupOf(rows, k).filter((j) => written.includes(j)).length > 1;
  return written.find(isTogether) ?? written.find((k) => name && rows[k].merged_as === name);
}

// Every keystroke starts from the rows as they were before the first, so that no part of a refused
// name is kept.
let start = null;
addEventListener("focusout", () => (start = null));

function edit(control) {
  const { form } = control;
  const isTyped = control.type === "text";
  if (!isTyped || start?.control !== control) {
    start = { control, rows, topic: topicOf(form.closest(".topic")) };
  }
  const table = structuredClone(start.rows);
  const fault = EDITS[control.name](table, start.topic, control) || faultOf(table);
  form.querySelector(".fault").textContent = fault && `${fault} Nothing is changed.`;
  rows = fault ? start.rows : table;
  store();
  showNames(isTyped ? control : null);
  if (control.name === "remove") form.elements.partner.focus(); // its button is gone
}

function nameOf(k) {
  if (!DATA.members[k]) return rows[k].name;
  const member = topicOf(byId(`topic-${k}`));
  if (member === undefined) return typedName(DATA.rows[DATA.members[k][0]]);
  const names = keptOf(rows, member).map((j) => rows[j].name);
  return typedName(rows[member]) || (names.every(Boolean) ? names.join(" + ") : "");
}
const captionOf = (k) => nameOf(k) || DATA.words[k];

function statusOf(card) {
  const k = topicOf(card);
  const members = k === undefined ? [] : keptOf(rows, k);
  const written = DATA.members[card.dataset.number];
  if (written) {
    if (members.length < 2) return `Split up since it merged ${written.join(", ")}`;
    const now = String(members) === String(written) ? "" : `, and will merge ${members.join(", ")}`;
    return `Merges ${written.join(", ")}${now}`;
  }
  if (rows[k].set_aside) return "Set aside";
  if (members.length < 2) return "";
  const shares = members.map((j) => +byId(`topic-${j}`).dataset.share);
  const sum = (100 * shares.reduce((a, b) => a + b)).toFixed(1);
  const together = shares.every((share) => share >= 0) ? ` (${sum}% together)` : "";
  const name = typedName(rows[k]) && ` as “${rows[k].merged_as}”`;
  return `Merged${name}: ${members.join(", ")}${together}`;
}

function memberItem(k) {
  const remove = Object.assign(make("button", "Remove"), { type: "button", name: "remove", value: k });
  remove.ariaLabel = `Remove topic ${k} from the merge`;
  const note = rows[k].set_aside ? [make("i", "set aside, so not counted")] : [];
  return make("li", make("b", k), make("bdi", captionOf(k)), ...note, remove);
}

// Each other topic that is kept, and each other merge as a whole.
function partnerOptions(k) {
  const own = groupOf(rows, k);
  const others = [...rows.keys()].filter((j) => !own.includes(j) && keptOf(rows, j)[0] === j);
  return others.map((j) => {
    const members = keptOf(rows, j);
    const caption = typedName(rows[j]) || members.map(captionOf).join(" + ");
    return new Option(`${members.join(" + ")}: ${caption}`, j);
  });
}

function fillForm(card, typing) {
  const form = card.querySelector("form");
  const k = topicOf(card);
  form.hidden = k === undefined;
  if (form.hidden) return;
  const { name, merged, partner, aside } = form.elements;
  const isMerged = Boolean(rows[k].merged_as);
  form.querySelector(".own").hidden = card.dataset.number in DATA.members;
  form.querySelector(".members").replaceChildren(...(isMerged ? groupOf(rows, k).map(memberItem) : []));
  merged.parentElement.hidden = !isMerged;
  if (name !== typing) name.value = rows[k].name;
  if (merged !== typing) merged.value = typedName(rows[k]);
  aside.checked = Boolean(rows[k].set_aside);
  partner.replaceChildren(new Option("Choose a topic", ""), ...partnerOptions(k));
}

function showNames(typing) {
  for (const card of cards) {
    const k = +card.dataset.number;
    card.dataset.name = captionOf(k);
    card.querySelector(".name").textContent = nameOf(k);
    card.querySelector(".status").textContent = statusOf(card);
    card.classList.toggle("aside", Boolean(rows[k]?.set_aside));
    if (card.open) fillForm(card, typing);
  }
  for (const link of all(".ref")) {
    const k = +link.firstElementChild.textContent;
    link.lastElementChild.textContent = captionOf(k);
    link.classList.toggle("aside", Boolean(rows[k]?.set_aside));
  }
  const layout = (table) => String(table.map((row, k) => row.set_aside || keptOf(table, k)[0]));
  byId("stale").hidden = layout(rows) === layout(DATA.rows);
  byId("changed").hidden = !isUnsaved() && saved === undefined;
  byId("changed").classList.toggle("unsaved", isUnsaved());
  byId("state").textContent = isUnsaved() ? "Unsaved changes" : "Downloaded as names.csv";
}

function saveNames() {
  const file = rows.map((row, k) => (groupOf(rows, k).length > 1 ? row : { ...row, merged_as: "" }));
  saveTable("names.csv", [Object.keys(file[0]), ...file.map(Object.values)]);
  saved = signature(rows);
  store();
  showNames();
}

restore();
for (const card of cards) {
  const form = byId("curate").content.firstElementChild.cloneNode(true);
  card.querySelector(".body").prepend(form);
  form.addEventListener("input", ({ target }) => target.name in EDITS && edit(target));
  form.addEventListener("click", ({ target }) => target.type === "button" && edit(target));
  form.addEventListener("submit", (event) => event.preventDefault());
  card.addEventListener("toggle", () => card.open && fillForm(card));
}
for (const button of all("#save, #changed button")) button.addEventListener("click", saveNames);
askBeforeLosing(isUnsaved);
addEventListener("storage", () => {
  restore(); // another tab has changed them
  start = null;
  showNames();
});
