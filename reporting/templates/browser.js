// Filters and lists the cases. The address is the only state, so a link, Reload and Back all agree.
const BAD = new Set(["bad", "repeated", "needless", "unanswered"]);
const PAGE = 100;
const CONTROLS = ["view", "stage", "log", "verdict", "outcome", "text"];
// `differs` lists the questions on which two runs differ. `trajectory` is an example's id.
const PLACES = ["differs", "sort", "case", "search", "trajectory"];
const searchesOf = (item) => item.members.flatMap((member) => member.searches);

// The filters

function isVerdict(search, wanted) {
  if (wanted.startsWith("cause:")) return search.causes?.includes(wanted.slice("cause:".length));
  if (wanted === "bad") return BAD.has(search.status);
  if (wanted === "none") return graded(search.member).length === 0;
  return !wanted || search.status === wanted || (wanted === "unsure" && search.unsure);
}

function hasVerdict(item, wanted) {
  if (wanted === "none") return item.members.some((member) => graded(member).length === 0);
  const searches = searchesOf(item);
  const test = (search) => isVerdict(search, wanted);
  return wanted === "good" ? searches.length > 0 && searches.every(test) : searches.some(test);
}

function hasOutcome(item, wanted) {
  if (wanted === "mended") return item.mended;
  if (wanted === "none") return item.members.some((member) => !member.answer);
  return item.members.some((member) => member.correct === (wanted === "correct"));
}

function isDisputed(item, wanted) {
  const [number, side] = wanted.split("-");
  const dispute = disputes[number];
  return item.stage === `eval: ${dispute?.entry}` && side in dispute && dispute[side].includes(item.id);
}

const passageTexts = (places) => places.map((place) => passages[place]);
const searchText = (search) => [search.query, passageTexts(search.passages)];
const memberText = (member) =>
  [member.id, member.answer, member.searches.map(searchText), passageTexts(member.handed ?? [])];

// Each word may stand anywhere. An owner's `parts` are joined only once.
function hasWords(owner, text, parts) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return true;
  owner.text ??= parts().flat(Infinity).join("\n").toLowerCase();
  return words.every((word) => owner.text.includes(word));
}

function casesFrom({ stage, log, outcome, differs }) {
  return cases.filter((item) =>
    (!stage || item.stage === stage) &&
    (!log || item.log === log) &&
    (!outcome || hasOutcome(item, outcome)) &&
    (!differs || isDisputed(item, differs)));
}

function matchingCases(state) {
  return casesFrom(state).filter((item) =>
    (!state.verdict || hasVerdict(item, state.verdict)) &&
    hasWords(item, state.text, () => [item.question, item.history, item.members.map(memberText)]));
}

function matchingSearches(state) {
  return casesFrom(state).flatMap(searchesOf).filter((search) =>
    isVerdict(search, state.verdict) &&
    hasWords(search, state.text, () => [search.member.id, search.item.question, searchText(search)]));
}

// The address

const address = () => new URLSearchParams(location.hash.slice(1));
const currentState = () =>
  Object.fromEntries([...CONTROLS, ...PLACES].map((name) => [name, address().get(name) ?? ""]));

function addressWith(changes) {
  const next = address();
  for (const [name, value] of Object.entries(changes)) {
    if (value === "") next.delete(name);
    else next.set(name, value);
  }
  return `#${next}`;
}

// While a text is typed, this says whether its last change was "adding" or "deleting".
let typing = null;

function go(changes, replaces = false) {
  typing = null;
  history[replaces ? "replaceState" : "pushState"](null, "", addressWith(changes));
  show();
}

// The keys of one search make one entry of the history. Deleting or replacing its text begins the next.
function filterChanged({ target }) {
  const changes = { [target.id]: target.value, case: "", search: "", trajectory: "" };
  if (target.id !== "text") return go(changes);
  const before = currentState().text;
  const adds = target.value.startsWith(before);
  const deletes = before.startsWith(target.value);
  go(changes, adds ? typing !== null : deletes && typing === "deleting");
  typing = deletes ? "deleting" : "adding";
}

function link(changes, ...children) {
  return Object.assign(make("a", "", ...children), { href: addressWith(changes) });
}

// The lists

// Adds entries to a list, a page at a time.
function extend(parent, matches, add, upTo = PAGE, from = 0) {
  add(matches.slice(from, upTo));
  if (matches.length <= upTo) return;
  const more = make("button", "faint more", "Show more");
  more.onclick = () => {
    more.remove();
    extend(parent, matches, add, upTo + PAGE, upTo);
  };
  parent.append(more);
}

function listEntry(item) {
  const [first] = item.members;
  const isAlone = item.members.length === 1;
  const bad = searchesOf(item).filter((search) => BAD.has(search.status)).length;
  const facts = [
    item.stage === "grade" ? first.id : SOURCES.get(item.stage),
    HAS_LOGS && item.log,
    isAlone && !graded(first).length && "no graded search",
    bad && counted(bad, "bad query", "bad queries"),
    item.mended && "mended",
  ];
  const outcome = isAlone && outcomeBadge(first);
  item.button = make("button", "", item.question || first.label,
    make("small", "", facts.filter(Boolean).join(" · "), outcome && [" · ", outcome]));
  item.button.onclick = () => go({ case: item.number, search: "", trajectory: "" });
  return item.button;
}

const COLUMNS = {
  trajectory: (search) => search.member.id ?? search.member.label,
  round: (search) => String(search.round ?? ""),
  query: (search) => search.query,
  verdict: (search) => statusName(search.status),
  repeats: (search) => (repeated(search) ? `${search.repeats}. ${repeated(search).query}` : ""),
};

function queryRow(search) {
  const opens = { view: "", case: search.item.number, search: search.number };
  return make("tr", "", Object.entries(COLUMNS).map(([column, cell]) =>
    make("td", "words", column === "query" ? link(opens, search.query || "(empty)") : cell(search))));
}

// `sort` is a column's name, after a minus for the reverse order.
function listQueries(searches, sort) {
  const name = sort.replace("-", "");
  const isReversed = sort.startsWith("-");
  if (Object.hasOwn(COLUMNS, name)) {
    const { compare } = new Intl.Collator(undefined, { numeric: true });
    searches.sort((a, b) => compare(COLUMNS[name](a), COLUMNS[name](b)) * (isReversed ? -1 : 1));
  }
  const heads = Object.keys(COLUMNS).map((column) => {
    const arrow = column === name && (isReversed ? " ↓" : " ↑");
    return make("th", `words ${column}`, link({ sort: sort === column ? `-${column}` : column }, column, arrow));
  });
  const table = make("table", "", make("tr", "", heads));
  byId("queries").replaceChildren(table);
  extend(byId("queries"), searches, (page) => {
    table.append(...page.map(queryRow));
    labelCells(table);
  });
}

let matches = [];
let listedFilters = null;

function listCases(state) {
  const isWanted = (item) =>
    state.trajectory && !state.case ? item.members[0].id === state.trajectory : String(item.number) === state.case;
  const place = Math.max(0, matches.findIndex(isWanted));
  const item = matches[place];
  const filters = JSON.stringify([CONTROLS.map((name) => state[name]), state.differs]);
  if (filters !== listedFilters || !item?.button?.isConnected) {
    const list = byId("list");
    list.replaceChildren();
    extend(list, matches, (page) => list.append(...page.map(listEntry)), PAGE * (1 + Math.floor(place / PAGE)));
    listedFilters = filters;
  }
  select(item);
  if (!item) return;
  // A finding's example means the first search of its trajectory that has the finding's cause.
  const searches = searchesOf(item);
  const example = state.trajectory && searches.find((search) => isVerdict(search, state.verdict));
  highlight(state.search ? searches[state.search] : example);
}

function select(item) {
  byId("list").querySelector("[aria-current]")?.removeAttribute("aria-current");
  if (!item) return byId("case").replaceChildren(faint("Nothing matches."));
  item.button.setAttribute("aria-current", "true");
  byId("list").scrollTop = Math.max(0, item.button.offsetTop - byId("list").clientHeight / 2);
  showCase(item);
}

function highlight(search) {
  const element = search?.element;
  if (!element?.isConnected) return;
  element.classList.add("chosen");
  element.closest("details")?.setAttribute("open", "");
  element.scrollIntoView({ block: "nearest" });
}

function show() {
  const state = currentState();
  for (const name of CONTROLS) {
    if (byId(name).value !== state[name]) byId(name).value = state[name];
  }
  byId("queries").hidden = !state.view;
  byId("panes").hidden = Boolean(state.view);
  byId("differs").hidden = !state.differs;
  if (state.view) {
    const found = matchingSearches(state);
    byId("count").textContent = `${found.length} of ${QUERIES} queries`;
    listQueries(found, state.sort);
  } else {
    matches = matchingCases(state);
    byId("count").textContent = `${matches.length} of ${cases.length} trajectories`;
    listCases(state);
  }
}

function walk(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const place = matches.findIndex((item) => item.button?.hasAttribute("aria-current"));
  const next = step && matches[place + step];
  if (!next) return;
  event.preventDefault();
  go({ case: next.number, search: "", trajectory: "" }, true);
  next.button.focus({ preventScroll: true });
}

function followAddress() {
  typing = null;
  if (location.hash) byId("browser").scrollIntoView();
  show();
}

// Pairs come first, and of them those that mended an answer, because they show the method at work.
function prominence(item) {
  if (!("fork" in item)) return 0;
  return item.mended ? 2 : 1;
}

cases.sort((a, b) => prominence(b) - prominence(a));
cases.forEach((item, number) => {
  item.number = number;
  for (const member of item.members) {
    member.searches.forEach((search) => Object.assign(search, { item, member }));
    graded(member).forEach((search, round) => (search.round = round + 1));
  }
  searchesOf(item).forEach((search, place) => (search.number = place));
});
const QUERIES = cases.reduce((sum, item) => sum + searchesOf(item).length, 0);
const HAS_LOGS = !byId("log").parentElement.hidden;
byId("filters").addEventListener("input", filterChanged);
byId("text").addEventListener("change", () => (typing = null));
byId("list").addEventListener("keydown", walk);
addEventListener("popstate", followAddress);
followAddress();
