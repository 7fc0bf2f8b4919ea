"""A small handbook whose gold answers are sentences, and chat models that answer and judge."""

import re

from smartsearch.base import NOT_FOUND
from smartsearch.records import Question

from support.endpoints import completion
from support.records import write_rows
from support.scoring import has_searched, search_call

# A question, the fact that answers it, and its gold answer, which is also a passage.
FACTS = [
    ("Which port does the staging cluster use?", "9201", "The staging cluster uses port 9201."),
    ("Which port does the test cluster use?", "8140", "The test cluster uses port 8140."),
    ("How long are backups kept?", "35 days", "Backups are kept for 35 days in the vault."),
    ("How long are audit logs kept?", "400 days", "Audit logs are kept for 400 days on tape."),
    ("Who owns the billing service?", "Tern", "The billing service is owned by the Tern team."),
    ("Who owns the mail service?", "Heron", "The mail service is owned by the Heron team."),
]
QUESTIONS = [Question(f"q{n}", text, (gold,)) for n, (text, _, gold) in enumerate(FACTS)]
UNANSWERABLE = Question("lost", "Who waters the plants?", (NOT_FOUND,))


def write_files(folder, questions=QUESTIONS, split="eval"):
    """Returns the overrides that make a command work on the handbook."""
    passages = ({"id": n, "text": gold} for n, (_, _, gold) in enumerate(FACTS))
    rows = ({"id": q.id, "question": q.text, "answer": q.answers[0]} for q in questions)
    return [
        f"data.corpus={write_rows(folder / 'corpus.jsonl', *passages)}",
        f"data.{split}={write_rows(folder / f'{split}.jsonl', *rows)}",
        "retriever=bm25",
        "retriever.top_k=2",
    ]


def fact_for(prompt):
    return next((fact for text, fact, _ in FACTS if text in prompt), None)


def agent(knows):
    """It searches, answers the first `knows` questions in its own words, and refuses the rest."""

    def respond(body):
        asked = next(m["content"] for m in body["messages"] if m["role"] == "user")
        if "tools" in body and not has_searched(body):
            return completion(None, tool_calls=[search_call(asked)])
        is_known = any(text == asked for text, _, _ in FACTS[:knows])
        answer = f"That would be {fact_for(asked)}" if is_known else "Sorry, I couldn't find it."
        return completion(f"<answer>{answer}</answer>")

    return respond


def judge(body):
    """It says Yes where the candidate, or else the passages, hold the fact and do not deny it."""
    prompt = body["messages"][-1]["content"]
    fact = fact_for(prompt.partition("\nSearch")[0])
    shown = " ".join(re.findall(r"(?m)^(?:Candidate:|Passage:|-) (.*)", prompt))
    is_right = fact and re.search(rf"\b{fact}\b", shown) and " not " not in shown
    return completion("Yes" if is_right else "No")
