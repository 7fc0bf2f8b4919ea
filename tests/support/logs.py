"""One trajectory, as each kind of agent would log it: a film, a repeat, and then a poet."""

import json

from support.records import FILM, POET, QUESTION

SEARCHES = [
    ("The Iron Tide director", FILM),
    ("Iron Tide film", FILM),
    ("Ada Moss poet born", POET),
]
SEARCH_R1_PROMPT = (
    "Answer the given question. Put a query in <search> query </search>, read <information> and "
    f"</information>, and end as in <answer> Paris </answer>. Question: {QUESTION.text}\n"
)


def chat(tool="search", argument="query", searches=SEARCHES):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": QUESTION.text},
    ]
    for number, (query, passage) in enumerate(searches):
        function = {"name": tool, "arguments": json.dumps({argument: query})}
        results = {"status": "ok", "results": [{"title": passage.title, "snippet": passage.text}]}
        messages += [
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": f"c{number}", "function": function}],
            },
            {"role": "tool", "tool_call_id": f"c{number}", "content": json.dumps(results)},
        ]
    return {"messages": [*messages, {"role": "assistant", "content": "Elmford"}]}


def smartsearch():
    turns = (
        f"hm</think><search>{q}</search><result>result: \n{p.contents}\n</result>\n<think>"
        for q, p in SEARCHES
    )
    return "".join(turns) + "done</think><answer>It is \\boxed{Elmford}</answer>"


def search_r1():
    turns = (
        f"<think>hm</think>\n<search> {q} </search>\n\n"
        f'<information>Doc 1(Title: "{p.title}") {p.text}\n</information>\n\n'
        for q, p in SEARCHES
    )
    return "".join(turns) + "<answer> Elmford </answer>"
