// Shows one case. All text goes in as text nodes, so markup in the data stays text.
const { cases, passages, disputes } = JSON.parse(document.getElementById("data").textContent);
const FOLDED_AFTER = 600;
const NOT_GRADED = new Set(["failed", "never_run"]);
const STATUS_NAMES = { never_run: "no results logged" };
const byId = (id) => document.getElementById(id);
const SOURCES = new Map([...byId("stage").options].map((option) => [option.value, option.text]));

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

const statusName = (status) => STATUS_NAMES[status] ?? status;
const badge = (kind, text = statusName(kind)) => make("span", `badge ${kind}`, text);
const faint = (...content) => make("p", "faint", ...content);
const folded = (className, title, ...content) =>
  make("details", className, make("summary", "", title), ...content);
const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;
const graded = (member) => member.searches.filter((search) => !NOT_GRADED.has(search.status));
const repeated = (search) => search.repeats && graded(search.member)[search.repeats - 1];
const total = (reward) => reward.outcome + reward.process + reward.format + reward.aims;

// Rounding errors must not give a zero a sign.
const figure = (value) => (Math.abs(value) < 1e-6 ? 0 : value).toFixed(2);
const signed = (value) => (value >= 1e-6 ? "+" : "") + figure(value);
const advantageOf = (turn) => (turn.advantage === null ? "not trained" : signed(turn.advantage));

// A searcher with no reader gives no answer, and is right if it hands over all the evidence.
const onlyHandsOver = (member) => "handed" in member && !("answer" in member);

function outcomeBadge(member) {
  if (!("correct" in member)) return null;
  const kind = member.correct ? "correct" : "wrong";
  if (!onlyHandsOver(member)) return badge(kind);
  return badge(kind, member.correct ? "all the evidence" : "evidence missing");
}

function showPassage(place) {
  const [title, text] = passages[place];
  const head = [title && make("b", "", `${title}: `), text.slice(0, FOLDED_AFTER)];
  if (text.length <= FOLDED_AFTER) return make("p", "passage", head);
  return make("div", "passage", head, folded("", "the rest", text.slice(FOLDED_AFTER)));
}

function queryLine(search) {
  return make("p", "",
    search.round && `${search.round}. `, make("b", "", search.query), " ", badge(search.status),
    search.unsure && [" ", badge("unsure", "a best guess")],
    search.rewritten && [" ", badge("rewritten")],
    "probability" in search && make("small", "", ` P(useful) ${figure(search.probability)}`));
}

function showSearch(search) {
  const [first, ...others] = search.passages.map(showPassage);
  const earlier = repeated(search);
  search.element = make("div", `search ${search.status}`,
    search.thought && faint(search.thought),
    queryLine(search),
    search.explanation && make("p", "reason", search.explanation),
    earlier && make("p", "reason", `It repeats round ${search.repeats}: ${earlier.query}`),
    search.better && make("p", "", "This query finds the answer: ", make("b", "", search.better)),
    first ?? (!NOT_GRADED.has(search.status) && faint("Nothing was found.")),
    others.length > 0 && folded("", counted(others.length, "more passage"), others));
  return search.element;
}

function showHanded(member) {
  const origin = member.searches.length
    ? "its results, merged with those of a plain search for the question"
    : "the results of a plain search for the question";
  return make("div", "handed",
    make("p", "", make("b", "", "Handed over"), `: ${origin} `, onlyHandsOver(member) && outcomeBadge(member)),
    member.handed.length ? member.handed.map(showPassage) : faint("Nothing was found."));
}

function showAnswer(member) {
  if (onlyHandsOver(member) || !("correct" in member || member.answer)) return null;
  return make("p", "answer",
    "handed" in member ? "The reader's answer: " : "Answer: ",
    member.answer ? make("b", "", member.answer) : "none", " ",
    outcomeBadge(member) ?? make("small", "", "not checked"));
}

// `from` is the number of searches that the case has shown already, since its members share them.
function showMember(member, from = 0) {
  const tokens = member.tokens?.map(([text, trained]) => (trained ? make("mark", "", text) : text));
  return [
    member.searches.slice(from).map(showSearch),
    member.handed && showHanded(member),
    member.last_thought && faint(member.last_thought),
    showAnswer(member),
    member.ending && faint(member.ending),
    tokens && folded("", "Trained tokens, highlighted", make("p", "tokens", tokens)),
  ];
}

function showFork(item) {
  const shared = item.members[0].searches.slice(0, item.fork).map(showSearch);
  const sides = item.members.map((member) =>
    make("div", "", make("h4", "", member.label), showMember(member, item.fork)));
  return [shared, make("div", "fork", sides)];
}

// The figures are those that the trainer stored. Only a reward's parts are added up here.
function rewardTable(item) {
  const isOfQueries = "shared" in item;
  const columns = {};
  if (!isOfQueries) {
    columns["good queries"] = ({ searches }) =>
      `${searches.filter((search) => search.status === "good").length} of ${searches.length}`;
  }
  for (const [part, heading] of Object.entries(item.reward_parts)) {
    columns[heading] = (member) => figure(member.reward[part]);
  }
  columns.reward = (member) => figure(total(member.reward));
  if (item.members.some((member) => member.turns)) {
    columns["each turn's advantage"] = (member) => (member.turns ?? []).map(advantageOf).join(", ");
  }
  const heads = [isOfQueries ? "query" : "rollout", ...Object.keys(columns)];
  const rows = item.members.map((member) => make("tr", "",
    make("th", "", member.label),
    Object.values(columns).map((cell) => make("td", "", cell(member)))));
  const head = make("tr", "", heads.map((text) => make("th", "", text)));
  return labelCells(make("table", "rewards", head, rows));
}

function showTurn(member, turn) {
  const sign = { 1: "gains", "-1": "loses" }[Math.sign(figure(turn.advantage))] ?? "";
  const queries = turn.searches.map((place) => queryLine(member.searches[place]));
  return make("li", "",
    make("b", `advantage ${sign}`, advantageOf(turn)),
    make("div", "", queries, turn.action && make("p", "", turn.action), turn.reason && make("p", "why", turn.reason)));
}

function showGroup(item) {
  const shared = item.members[0].searches.slice(0, item.shared ?? 0);
  const members = item.members.map((member) => {
    const inFull = showMember(member, shared.length);
    return make("div", "member",
      make("h4", "", "shared" in item ? "Query " : "Rollout ", member.label, " ", outcomeBadge(member)),
      member.note && faint(member.note),
      member.turns
        ? [make("ol", "turns", member.turns.map((turn) => showTurn(member, turn))), folded("", "Its passages and thoughts", inFull)]
        : inFull);
  });
  const before = shared.length > 0 && [make("h4", "", "Before these queries"), shared.map(showSearch)];
  return [rewardTable(item), before, members];
}

function originOf(item) {
  const isLogged = item.stage === "grade";
  const source = isLogged ? item.members[0].id : SOURCES.get(item.stage);
  return [source, item.log && `log: ${item.log}`, item.model && `model: ${item.model}`].filter(Boolean).join(" · ");
}

function showMembers(item) {
  if ("fork" in item) return showFork(item);
  return item.reward_parts ? showGroup(item) : showMember(item.members[0]);
}

function showCase(item) {
  byId("case").replaceChildren(make("div", "",
    make("p", "faint origin", originOf(item)),
    item.history?.map((text, turn) => faint(`${turn % 2 ? "Assistant" : "User"}: ${text}`)),
    make("h3", "", item.question || item.members[0].label),
    item.gold && faint(`Gold answer: ${item.gold.join(" / ")}`),
    item.notes?.map((note) => make("p", "note", note)),
    showMembers(item)));
  byId("case").scrollTop = 0;
}
