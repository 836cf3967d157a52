// Links, excerpts and print. The page can be read without any of its script.
function reveal(hash) {
  const target = hash && byId(hash.slice(1));
  if (!target) return;
  if (target.closest(".topic")?.hidden) searchFor("");
  for (let part = target; part; part = part.parentElement) if (part.open === false) part.open = true;
  target.scrollIntoView();
}

// Following a link unfolds things above it, so Back goes by the link's place and not by pixels.
const links = all("a[href^='#']");
function follow(link) {
  const { top } = link.getBoundingClientRect();
  history.scrollRestoration = "manual";
  const place = { link: links.indexOf(link), top, scrolled: scrollY };
  history.replaceState({ ...place, search: byId("search").value }, "");
  reveal(link.hash);
}
addEventListener("popstate", ({ state }) => {
  if (!state) return reveal(location.hash);
  searchFor(state.search);
  const link = links[state.link];
  link.focus({ preventScroll: true });
  if (link.closest("nav")) scrollTo(0, state.scrolled);
  else scrollBy(0, link.getBoundingClientRect().top - state.top);
});

function expand(button, open) {
  button.parentElement.classList.toggle("whole", open);
  button.setAttribute("aria-expanded", open);
  button.textContent = open ? "less" : "more";
}

function rank() {
  byId("topics").dataset.ranking = byId("ranking").value;
}

byId("ranking").addEventListener("change", rank);
byId("open").addEventListener("click", ({ target }) => {
  const open = target.textContent === "Open all";
  for (const card of cards) card.open = open;
  target.textContent = open ? "Close all" : "Open all";
});
document.addEventListener("click", ({ target }) => {
  if (target.matches(".more")) expand(target, target.getAttribute("aria-expanded") === "false");
  if (links.includes(target.closest("a"))) follow(target.closest("a"));
});

// Paper cannot be clicked, so all that is folded is opened for it.
let closed = [];
addEventListener("beforeprint", () => {
  closed = all(":is(.panel, .topic):not([open])");
  for (const part of closed) part.open = true;
});
addEventListener("afterprint", () => {
  for (const part of closed) part.open = false;
});

for (const button of all(".more")) expand(button, false);
document.documentElement.classList.add("scripted");
document.querySelector(".tools").hidden = false;
rank();
showNames();
search();
reveal(location.hash);
