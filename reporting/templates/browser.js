// The trajectory browser. All text goes in as text nodes, so markup in the data stays text.
const { cases, passages, disputes } = JSON.parse(document.getElementById("data").textContent);
const BAD = new Set(["bad", "repeated", "needless", "unanswered"]);
const PAGE = 100;
const FOLDED_AFTER = 600;
const FILTERS = ["view", "stage", "verdict", "outcome", "text"];
const byId = (id) => document.getElementById(id);

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.flat().filter(Boolean));
  return element;
}

const badge = (name) => make("span", `badge ${name}`, name);
const folded = (className, title, ...content) =>
  make("details", className, make("summary", "", title), ...content);
const searchesOf = (item) => item.members.flatMap((member) => member.searches);
const total = (reward) => reward.outcome + reward.process + reward.format + reward.aims;
const outcomeBadge = (member) => "correct" in member && badge(member.correct ? "correct" : "wrong");

const graded = (member) => member.searches.filter((search) => search.status !== "failed");
const repeated = (search) => search.repeats && graded(search.member)[search.repeats - 1];

function showPassage(place) {
  const [title, text] = passages[place];
  const head = [title && make("b", "", `${title}: `), text.slice(0, FOLDED_AFTER)];
  if (text.length <= FOLDED_AFTER) return make("p", "passage", head);
  return make("div", "passage", head, folded("", "the rest", text.slice(FOLDED_AFTER)));
}

function showSearch(search) {
  const found = search.passages.map(showPassage);
  const odds = "probability" in search && make("small", "", ` P(useful) ${search.probability.toFixed(2)}`);
  return search.element = make("div", `search ${search.status}`,
    search.thought && make("p", "faint", search.thought),
    make("p", "", search.round && `${search.round}. `, make("b", "", search.query), " ", badge(search.status), " ",
      search.rewritten && badge("rewritten"), odds),
    search.explanation && make("p", "reason", search.explanation),
    repeated(search) && make("p", "reason", `It repeats round ${search.repeats}: ${repeated(search).query}`),
    search.better && make("p", "", "This query finds the answer: ", make("b", "", search.better)),
    found[0] ?? (search.status !== "failed" && make("p", "faint", "Nothing was found.")),
    found.length > 1 && folded("", `${found.length - 1} more passages`, found.slice(1)));
}

function showMember(member, from = 0) {
  const tokens = member.tokens?.map(([text, trained]) => (trained ? make("mark", "", text) : text));
  return [
    ...member.searches.slice(from).map(showSearch),
    ("correct" in member || member.answer) &&
      make("p", "", "Answer: ", make("b", "", member.answer ?? "none"), " ", outcomeBadge(member)),
    member.ending && make("p", "faint", member.ending),
    tokens && folded("", "Trained tokens, highlighted", make("p", "tokens", tokens)),
  ];
}

function showFork(item) {
  const sides = item.members.map((member) =>
    make("div", "", make("h4", "", member.label), showMember(member, item.fork)));
  return [...item.members[0].searches.slice(0, item.fork).map(showSearch), make("div", "fork", sides)];
}

function showGroup(item) {
  const mean = item.members.reduce((sum, member) => sum + total(member.reward), 0) / item.members.length;
  const heads = ["rollout", "good queries", "outcome", "process", "format", "aims", "reward", "above the mean",
    "each turn's advantage"];
  const rows = item.members.map(({ label, searches, reward, advantages = [] }) => {
    const good = searches.filter((search) => search.status === "good").length;
    const figures = [reward.outcome, reward.process, reward.format, reward.aims, total(reward), total(reward) - mean];
    const turns = advantages.map((advantage) => advantage?.toFixed(2) ?? "not trained").join(", ");
    const cells = [`${good} of ${searches.length}`, ...figures.map((figure) => figure.toFixed(2)), turns];
    return make("tr", "", make("th", "", label), cells.map((cell) => make("td", "", cell)));
  });
  return [
    make("table", "", make("tr", "", heads.map((head) => make("th", "", head))), rows),
    ...item.members.map((member) =>
      folded("member", [`Rollout ${member.label} `, outcomeBadge(member)], showMember(member))),
  ];
}

function showCase(item) {
  const [first] = item.members;
  byId("case").replaceChildren(make("div", "",
    item.history?.map((text, turn) => make("p", "faint", `${turn % 2 ? "Assistant" : "User"}: ${text}`)),
    make("h3", "", item.question || first.label),
    item.stage === "grade" && make("p", "faint", first.id),
    item.gold && make("p", "faint", `Gold answer: ${item.gold.join(" / ")}`),
    item.note && make("p", "note", item.note),
    "fork" in item ? showFork(item) : first.reward ? showGroup(item) : showMember(first)));
  byId("case").scrollTop = 0;
}

const isMended = (item) =>
  item.members.some((member, n) =>
    member.correct && member.searches.some((search) => search.rewritten) && !item.members[n - 1].correct);

function isVerdict(search, wanted) {
  if (wanted.startsWith("cause:")) return search.causes?.includes(wanted.slice("cause:".length));
  return wanted === "bad" ? BAD.has(search.status) : !wanted || search.status === wanted;
}

function hasVerdict(item, wanted) {
  const searches = searchesOf(item);
  const test = (search) => isVerdict(search, wanted);
  return wanted === "good" ? searches.length > 0 && searches.every(test) : searches.some(test);
}

const hasOutcome = (item, wanted) =>
  wanted === "mended" ? isMended(item) : item.members.some((m) => m.correct === (wanted === "correct"));

const textOf = (search) => [search.query, search.passages.map((place) => passages[place])];

// Each word may stand anywhere.
function hasWords(owner, words, parts) {
  if (!words.length) return true;
  owner.text ??= parts().flat(Infinity).join("\n").toLowerCase();
  return words.every((word) => owner.text.includes(word));
}

function isDisputed(item, wanted) {
  const [number, side] = wanted.split("-");
  const dispute = disputes[number];
  return item.stage === `eval: ${dispute?.entry}` && side in dispute && dispute[side].includes(item.id);
}

// The address is the only state, so a link, Reload and Back all show the same.
const place = () => new URLSearchParams(location.hash.slice(1));

function addressWith(changes) {
  const next = place();
  for (const [name, value] of Object.entries(changes)) value === "" ? next.delete(name) : next.set(name, value);
  return `#${next}`;
}

function go(changes, replaces = false) {
  history[replaces ? "replaceState" : "pushState"](null, "", addressWith(changes));
  show();
}

function link(changes, ...children) {
  return Object.assign(make("a", "", ...children), { href: addressWith(changes) });
}

function listEntry(item) {
  const bad = searchesOf(item).filter((search) => BAD.has(search.status)).length;
  const last = isMended(item) ? "mended" : item.members.length === 1 && outcomeBadge(item.members[0]);
  const source = item.stage === "grade" ? item.members[0].id : LABELS.get(item.stage);
  const facts = [source, bad && `${bad} bad ${bad > 1 ? "queries" : "query"}`].filter(Boolean);
  item.button = make("button", "", item.question || item.members[0].label,
    make("small", "", facts.join(" · "), last && " · ", last));
  item.button.onclick = () => go({ case: item.number, search: "" });
  return item.button;
}

function extend(parent, matches, entry, upTo = PAGE, from = 0) {
  parent.append(...matches.slice(from, upTo).map(entry));
  if (matches.length <= upTo) return;
  const more = make("button", "faint more", "Show more");
  more.onclick = () => {
    more.remove();
    extend(parent, matches, entry, upTo + PAGE, upTo);
  };
  parent.append(more);
}

const COLUMNS = {
  log: (search) => search.member.id ?? search.member.label,
  round: (search) => search.round ?? "",
  query: (search) => search.query,
  verdict: (search) => search.status,
  repeats: (search) => (repeated(search) ? `${search.repeats}. ${repeated(search).query}` : ""),
};

function listQueries(searches, sort) {
  const [name, down] = [sort.replace("-", ""), sort.startsWith("-")];
  if (Object.hasOwn(COLUMNS, name)) {
    const { compare } = new Intl.Collator(undefined, { numeric: true });
    searches.sort((a, b) => compare(COLUMNS[name](a), COLUMNS[name](b)) * (down ? -1 : 1));
  }
  const heads = Object.keys(COLUMNS).map((column) => make("th", "words",
    link({ sort: sort === column ? `-${column}` : column }, column, column === name && (down ? " ↓" : " ↑"))));
  const table = make("table", "", make("tr", "", heads));
  extend(table, searches, (search) => make("tr", "", Object.entries(COLUMNS).map(([column, cell]) =>
    make("td", "words", column === "query"
      ? link({ view: "", case: search.item.number, search: search.number }, search.query)
      : String(cell(search))))));
  byId("queries").replaceChildren(table);
}

let matches = [];
let listed = null;

function show() {
  const state = place();
  const [view, stage, verdict, outcome, text, differs, sort] =
    [...FILTERS, "differs", "sort"].map((name) => state.get(name) ?? "");
  FILTERS.forEach((name) => {
    if (byId(name).value !== (state.get(name) ?? "")) byId(name).value = state.get(name) ?? "";
  });
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  const kept = cases.filter((item) =>
    (!stage || item.stage === stage) &&
    (!outcome || hasOutcome(item, outcome)) &&
    (!differs || isDisputed(item, differs)));
  [byId("queries").hidden, byId("panes").hidden] = [!view, Boolean(view)];
  if (view) {
    const found = kept.flatMap(searchesOf).filter((search) => isVerdict(search, verdict) &&
      hasWords(search, words, () => [search.member.id, search.item.question, textOf(search)]));
    byId("count").textContent = `${found.length} of ${QUERIES} queries`;
    return listQueries(found, sort);
  }
  matches = kept.filter((item) => (!verdict || hasVerdict(item, verdict)) && hasWords(item, words, () =>
    [item.question, item.history ?? [], item.members.map((member) => [member.id, member.answer]), searchesOf(item).map(textOf)]));
  byId("count").textContent = `${matches.length} of ${cases.length} trajectories`;
  // A finding's example names its log, and means the first search there that has that cause.
  const log = state.has("case") ? null : state.get("log");
  const at = Math.max(0, matches.findIndex((item) =>
    log ? item.members[0].id === log : String(item.number) === state.get("case")));
  const key = JSON.stringify([stage, verdict, outcome, text, differs]);
  if (key !== listed || !matches[at]?.button?.isConnected) {
    byId("list").replaceChildren();
    extend(byId("list"), matches, listEntry, PAGE * (1 + Math.floor(at / PAGE)));
    listed = key;
  }
  const first = log && matches[at] && searchesOf(matches[at]).findIndex((search) => isVerdict(search, verdict));
  select(matches[at], first ?? state.get("search"));
}

function select(item, number) {
  byId("list").querySelector("[aria-current]")?.removeAttribute("aria-current");
  if (!item) return byId("case").replaceChildren(make("p", "faint", "Nothing matches."));
  item.button.setAttribute("aria-current", "true");
  byId("list").scrollTop = Math.max(0, item.button.offsetTop - byId("list").clientHeight / 2);
  showCase(item);
  const element = number !== null && searchesOf(item)[number]?.element;
  if (!element?.isConnected) return;
  element.classList.add("chosen");
  element.closest("details")?.setAttribute("open", "");
  byId("case").scrollTop = element.offsetTop - 60;
}

function walk(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const next = step && matches[matches.findIndex((item) => item.button?.hasAttribute("aria-current")) + step];
  if (!next) return;
  event.preventDefault();
  go({ case: next.number, search: "" }, true);
  next.button.focus({ preventScroll: true });
}

function follow() {
  show();
  if (location.hash) byId("browser").scrollIntoView();
}

// The repairs that mended an answer come first, because they show the method at work.
cases.sort((a, b) => ("fork" in b && isMended(b)) - ("fork" in a && isMended(a)));
cases.forEach((item, number) => {
  item.number = number;
  for (const member of item.members) {
    member.searches.forEach((search) => Object.assign(search, { item, member }));
    graded(member).forEach((search, round) => (search.round = round + 1));
  }
  searchesOf(item).forEach((search, place) => (search.number = place));
});
const QUERIES = cases.reduce((sum, item) => sum + searchesOf(item).length, 0);
const LABELS = new Map([...byId("stage").options].map((option) => [option.value, option.text]));
byId("filters").addEventListener("input", ({ target }) =>
  go({ [target.id]: target.value, case: "", search: "", log: "" }, target.id === "text" && place().has("text")));
byId("list").addEventListener("keydown", walk);
addEventListener("popstate", follow);
follow();
