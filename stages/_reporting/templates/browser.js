// The trajectory browser. All text goes in as text nodes, so markup in the data stays text.
const { cases, passages } = JSON.parse(document.getElementById("data").textContent);
const BAD = new Set(["bad", "repeated", "needless", "unanswered"]);
const PAGE = 100;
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
const total = (reward) => reward.outcome + reward.process + reward.format;
const outcomeBadge = (member) => "correct" in member && badge(member.correct ? "correct" : "wrong");

function showSearch(search) {
  const found = search.passages.map((place) => {
    const [title, text] = passages[place];
    return make("p", "passage", title && make("b", "", `${title}: `), text);
  });
  const odds = "probability" in search && make("small", "", ` P(useful) ${search.probability.toFixed(2)}`);
  return make("div", `search ${search.status}`,
    search.thought && make("p", "faint", search.thought),
    make("p", "", make("b", "", search.query), " ", badge(search.status), " ",
      search.rewritten && badge("rewritten"), odds),
    search.explanation && make("p", "reason", search.explanation),
    found[0] ?? make("p", "faint", "Nothing was found."),
    found.length > 1 && folded("", `${found.length - 1} more passages`, found.slice(1)));
}

function showMember(member, from = 0) {
  const tokens = member.tokens?.map(([text, trained]) => (trained ? make("mark", "", text) : text));
  return [
    ...member.searches.slice(from).map(showSearch),
    "correct" in member &&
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
  const heads = ["rollout", "good queries", "outcome", "process", "format", "reward", "above the mean",
    "each turn's advantage"];
  const rows = item.members.map(({ label, searches, reward, advantages = [] }) => {
    const good = searches.filter((search) => search.status === "good").length;
    const figures = [reward.outcome, reward.process, reward.format, total(reward), total(reward) - mean];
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
    make("h3", "", item.question || first.label),
    item.gold && make("p", "faint", `Gold answer: ${item.gold.join(" / ")}`),
    item.note && make("p", "note", item.note),
    "fork" in item ? showFork(item) : first.reward ? showGroup(item) : showMember(first)));
  byId("case").scrollTop = 0;
}

const isMended = (item) =>
  item.members.some((member, n) =>
    member.correct && member.searches.some((search) => search.rewritten) && !item.members[n - 1].correct);

function hasVerdict(item, wanted) {
  const statuses = searchesOf(item).map((search) => search.status);
  if (wanted === "good") return statuses.length > 0 && statuses.every((status) => status === "good");
  return statuses.some((status) => (wanted === "bad" ? BAD.has(status) : status === wanted));
}

const hasOutcome = (item, wanted) =>
  wanted === "mended" ? isMended(item) : item.members.some((m) => m.correct === (wanted === "correct"));

function hasText(item, wanted) {
  item.text ??= [
    item.question,
    item.members.map((member) => member.answer),
    searchesOf(item).map((search) => [search.query, search.passages.map((place) => passages[place])]),
  ].flat(Infinity).join("\n").toLowerCase();
  return item.text.includes(wanted);
}

function listEntry(item) {
  const bad = searchesOf(item).filter((search) => BAD.has(search.status)).length;
  const last = isMended(item) ? "mended" : item.members.length === 1 && outcomeBadge(item.members[0]);
  const facts = [item.stage, bad && `${bad} bad ${bad > 1 ? "queries" : "query"}`].filter(Boolean);
  const button = make("button", "", item.question || item.members[0].label,
    make("small", "", facts.join(" · "), last && " · ", last));
  button.onclick = () => {
    byId("list").querySelector("[aria-current]")?.removeAttribute("aria-current");
    button.setAttribute("aria-current", "true");
    showCase(item);
  };
  return button;
}

function extendList(matches, from) {
  byId("list").append(...matches.slice(from, from + PAGE).map(listEntry));
  if (matches.length <= from + PAGE) return;
  const more = make("button", "faint", "Show more");
  more.onclick = () => {
    more.remove();
    extendList(matches, from + PAGE);
  };
  byId("list").append(more);
}

function filter() {
  const [stage, verdict, outcome, text] = ["stage", "verdict", "outcome", "text"].map((id) => byId(id).value);
  const matches = cases.filter((item) =>
    (!stage || item.stage === stage) &&
    (!verdict || hasVerdict(item, verdict)) &&
    (!outcome || hasOutcome(item, outcome)) &&
    (!text || hasText(item, text.toLowerCase())));
  byId("count").textContent = `${matches.length} of ${cases.length}`;
  byId("list").replaceChildren();
  byId("case").replaceChildren(make("p", "faint", "Nothing matches."));
  extendList(matches, 0);
  byId("list").firstChild?.click();
}

// The repairs that mended an answer come first, because they show the method at work.
cases.sort((a, b) => ("fork" in b && isMended(b)) - ("fork" in a && isMended(a)));
byId("filters").addEventListener("input", filter);
filter();
