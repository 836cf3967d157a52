// Naming, merging and setting aside. `rows` has one for each of the model's own topics.
let rows = recall() ?? DATA.rows;
const same = (name) => name.normalize().toLowerCase();
const tidy = (name) => name.trim().replace(/\s+/g, " ");
const groupOf = (table, k) =>
  [...table.keys()].filter((j) => j === k || (table[k].merged && table[j].merged === table[k].merged));
const isWhole = (members) => String(groupOf(rows, members[0])) === String(members);

function nameOf(k) {
  const members = DATA.members[k];
  if (!members) return rows[k].name;
  return (isWhole(members) ? rows : DATA.rows)[members[0]].merged;
}
const captionOf = (k) => nameOf(k) || DATA.words[k];

// The library's own rules, so that it accepts every file that this page saves.
function faultOf(table) {
  const groups = new Set(table.map((row) => row.merged).filter(Boolean));
  const defaults = table.map((row, k) => (same(row.name) === `topic_${k}` ? "" : `topic_${k}`));
  const names = [...table.map((row) => row.name), ...groups, ...defaults, ...DATA.reserved];
  if (new Set(names.filter(Boolean).map(same)).size < names.filter(Boolean).length) {
    return "That name is taken. To join two topics, use “Merge with”.";
  }
  const alone = table.filter((row) => !row.merged && !row.aside).length;
  return alone + groups.size < 2 ? "At least two topics must be left." : "";
}

function leave(table, k) {
  const others = groupOf(table, k).filter((j) => j !== k);
  for (const j of others.length === 1 ? [k, ...others] : [k]) table[j].merged = "";
}

// Each changes a copy of the rows, and may give the reason for refusing.
const EDITS = {
  name(table, k, { value }) {
    table[k].name = tidy(value);
  },
  merged(table, k, { value }) {
    const [name, members] = [tidy(value), groupOf(table, k)];
    if (!name) return "A merged topic needs a name.";
    if (table.some((row, j) => row.merged === name && !members.includes(j))) {
      return "That name is taken.";
    }
    for (const j of members) table[j].merged = name;
  },
  partner(table, k, { value }) {
    if (value === "") return leave(table, k);
    const members = [...groupOf(table, +value), ...groupOf(table, k)];
    const pair = [+value, k].map((j) => table[j].merged);
    const names = pair.some(Boolean) ? pair : [+value, k].map((j) => table[j].name || DATA.words[j]);
    const merged = [...new Set(names.filter(Boolean))].join(" + ");
    for (const j of members) Object.assign(table[j], { merged, aside: false });
  },
  aside(table, k, { checked }) {
    leave(table, k);
    table[k].aside = checked;
  },
};

const topicOf = (card) => DATA.members[card.dataset.number]?.[0] ?? +card.dataset.number;

// Every edit of a field starts from the rows as they were before the first. So half of a refused
// name is not kept, and nor is a choice that an arrow key only passed through.
let start = null;
addEventListener("focusout", () => (start = null));

function edit({ target }) {
  if (start?.target !== target) start = { target, rows };
  const table = structuredClone(start.rows);
  const fault = EDITS[target.name](table, topicOf(target.closest(".topic")), target) || faultOf(table);
  target.form.querySelector(".fault").textContent = fault && `${fault} This change is not kept.`;
  keep((rows = fault ? start.rows : table));
  showNames(target.type === "text" ? target : null);
}

function statusOf(k) {
  if (DATA.members[k]) return isWhole(DATA.members[k]) ? "" : "Split up since";
  if (rows[k].aside) return "Set aside";
  if (!rows[k].merged) return "";
  const members = groupOf(rows, k);
  const shares = members.map((j) => +byId(`topic-${j}`).dataset.share);
  const sum = (100 * shares.reduce((a, b) => a + b)).toFixed(1);
  const together = shares.every((share) => share >= 0) ? `, ${sum}% together` : "";
  return `Merged as “${rows[k].merged}”: ${members.join(", ")}${together}`;
}

function fillForm(card, typing) {
  const [k, form] = [topicOf(card), card.querySelector("form")];
  const { name, merged, partner, aside } = form.elements;
  const members = DATA.members[card.dataset.number];
  form.hidden = Boolean(members) && !isWhole(members);
  for (const field of [name, partner, aside]) field.parentElement.hidden = Boolean(members);
  merged.parentElement.hidden = !rows[k].merged;
  for (const field of [name, merged]) if (field !== typing) field.value = rows[k][field.name];
  const others = [...rows.keys()].filter((j) => j !== k && !rows[j].aside);
  const options = others.map((j) => new Option(`${j}: ${captionOf(j)}`, j));
  // An arrow key chooses at once, so a list that is in use is left as it is.
  if (document.activeElement !== partner) partner.replaceChildren(new Option("Nothing", ""), ...options);
  const group = groupOf(rows, k).filter((j) => j !== k);
  if (partner.value === "" || !group.includes(+partner.value)) partner.value = group[0] ?? "";
  aside.checked = rows[k].aside;
}

function showNames(typing) {
  for (const card of cards) {
    const k = +card.dataset.number;
    card.dataset.name = captionOf(k);
    card.querySelector(".name").textContent = nameOf(k);
    card.querySelector(".status").textContent = statusOf(k);
    card.classList.toggle("aside", Boolean(rows[k]?.aside));
    if (card.open) fillForm(card, typing);
  }
  for (const link of all(".ref")) {
    const k = +link.firstElementChild.textContent;
    link.lastElementChild.textContent = captionOf(k);
    link.classList.toggle("aside", Boolean(rows[k]?.aside));
  }
  const layout = (table) => String(table.map((row, k) => [groupOf(table, k)[0], row.aside]));
  byId("changed").hidden = JSON.stringify(rows) === JSON.stringify(DATA.rows);
  byId("stale").hidden = layout(rows) === layout(DATA.rows);
}

for (const card of cards) {
  const form = byId("curate").content.firstElementChild.cloneNode(true);
  card.querySelector(".body").prepend(form);
  form.addEventListener("input", edit);
  form.addEventListener("submit", (event) => event.preventDefault());
  card.addEventListener("toggle", () => card.open && fillForm(card));
}
byId("save").addEventListener("click", () =>
  saveTable("names.csv", [
    ["topic", "name", "merged_as", "set_aside", "words", "fit"],
    ...rows.map((row, k) => [k, row.name, row.merged, row.aside ? "yes" : "", DATA.words[k], DATA.fit]),
  ]),
);
addEventListener("storage", () => {
  [rows, start] = [recall() ?? DATA.rows, null]; // another tab has changed them
  showNames();
});
