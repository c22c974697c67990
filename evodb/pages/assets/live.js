// Keeps a page up to date, one block at a time, so that the reader's place is not lost.
const trouble = document.getElementById("trouble");
const here = () => location.pathname + location.search;
const stamps = {};
let plotly, timer, turn = 0;

const site = {
  // The library is large, so a page without charts does without it.
  plotly: () => (plotly ??= new Promise((onload) => document.head.append(element("script", { src: "/assets/plotly.js", onload })))),
  href: (address) => address,
  open: (address, replaces = false) => {
    const url = new URL(address, location.href);
    if (url.pathname !== location.pathname || url.searchParams.has("format")) return location.assign(url);
    history[replaces ? "replaceState" : "pushState"](null, "", url);
    refresh(true);
  },
};

function isInUse(block) {
  const selection = getSelection();
  if (!selection.isCollapsed && selection.containsNode(block, true)) return true;
  return [...block.querySelectorAll("textarea, input:not([type=checkbox])")].some(
    (field) => field.value !== field.defaultValue || field === document.activeElement,
  );
}

// What the reader has opened, ticked, scrolled or focused carries over to the new block.
function replace(old, fresh) {
  const all = (block, selector) => [block, ...block.querySelectorAll("*")].filter((each) => each.matches(selector));
  const ticked = new Set(all(old, "input:checked").map((box) => box.value));
  const opened = all(old, "details").map((each) => each.open);
  const scrolled = all(old, ".scroll, pre").map((each) => [each.scrollLeft, each.scrollTop]);
  const focusable = "a, button, input, select, textarea, summary, [tabindex]";
  const focused = all(old, focusable).indexOf(document.activeElement);
  old.replaceWith(fresh);
  all(fresh, "input[type=checkbox]").forEach((box) => (box.checked = ticked.has(box.value)));
  all(fresh, "details").forEach((each, place) => (each.open = opened[place] ?? false));
  all(fresh, ".scroll, pre").forEach((each, place) => each.scrollTo(...(scrolled[place] ?? [0, 0])));
  all(fresh, focusable)[focused]?.focus({ preventScroll: true });
}

// Returns whether every block could be brought up to date.
async function fill(section, sources, wasAsked) {
  const blocks = section.querySelector(".blocks");
  const drawing = [];
  let isWhole = true;
  for (const [place, source] of sources.entries()) {
    const old = blocks.children[place];
    if (old?.source === source) continue;
    let fresh = element("template", { innerHTML: source }).content.firstElementChild;
    const isSliding = old?.contains(document.activeElement) && document.activeElement.type === "range";
    if (old?.dataset.title && old.dataset.title === fresh.dataset.title) {
      old.querySelector("script").textContent = fresh.querySelector("script").textContent;
      fresh = old;
    } else if (old && (isSliding || (!wasAsked && isInUse(old)))) {
      isWhole = false;
      continue;
    } else if (old) {
      if (old.shown) Plotly.purge(old.querySelector(".plot"));
      replace(old, fresh);
    } else blocks.append(fresh);
    fresh.source = source;
    if (fresh.dataset.title) drawing.push(fresh);
  }
  while (blocks.children.length > sources.length) blocks.lastElementChild.remove();
  section.hidden = !sources.length;
  await Promise.all(drawing.map(draw));
  return isWhole;
}

async function refresh(wasAsked = false) {
  clearTimeout(timer);
  const mine = ++turn;
  let isPending = false;
  document.getElementById("twin").href = `/api${here()}`;
  if (wasAsked) document.body.classList.remove("drawn");
  try {
    const response = await fetch(`/panels${here()}`, { headers: { "Evodb-Seen": Object.values(stamps).join() } });
    const answer = await response.json();
    if (mine !== turn) return;
    trouble.textContent = answer.error ?? "";
    await Promise.all(
      Object.entries(answer.panels ?? {}).map(async ([name, { stamp, blocks, progress }]) => {
        const section = document.querySelector(`[data-panel=${name}]`);
        const bar = section.querySelector(".pending");
        bar.hidden = progress === null;
        if (progress) bar.value = progress;
        else bar.removeAttribute("value");
        if (progress !== null) [isPending, section.hidden] = [true, false];
        if (blocks && (await fill(section, blocks, wasAsked))) stamps[name] = stamp;
        else if (progress === null) section.hidden = !section.querySelector(".blocks > *");
      }),
    );
  } catch (error) {
    if (!(error instanceof TypeError && error.message.match(/fetch|load/i))) throw error;
    trouble.textContent = "The explorer does not answer. This page goes on when it is back.";
  }
  if (mine !== turn) return;
  trouble.hidden = !trouble.textContent;
  document.body.classList.toggle("drawn", !isPending);
  if (!document.hidden || isPending) timer = setTimeout(() => refresh(wasAsked && isPending), isPending ? 100 : 800);
}

function submit(form, replaces) {
  const url = new URL(form.action);
  const query = new URLSearchParams(url.pathname === location.pathname ? location.search : "");
  const given = new FormData(form);
  for (const name of [...given.keys(), "page", "draft"]) query.delete(name);
  for (const [name, value] of given) query.append(name, value);
  if (given.has("query")) query.set("again", Date.now()); // the same query may now give other rows
  site.open(`${url.pathname}?${query}`, replaces);
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  submit(event.target, false);
});
document.addEventListener("input", ({ target }) => {
  if (target.matches("select, [type=range]")) submit(target.form, true);
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.form) submit(event.target.form, false);
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("main a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  site.open(link.getAttribute("href"));
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("popstate", () => refresh(true));
markTab(location.pathname);
if (document.querySelector("main")) refresh(true);
