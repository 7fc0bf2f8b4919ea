"""Keeps a hosted model, and takes its passages from a searcher, for a question and its follow-ups.

    smartsearch serve_agent run_dir=runs/follow_ups port=8000
    python with_openai.py http://127.0.0.1:8000 MODEL "Who wrote Emma?" "Where was she born?"

The SDK reads OPENAI_API_KEY, and OPENAI_BASE_URL if the model is hosted elsewhere.
"""

import sys

import httpx
from openai import OpenAI
from openai.types.chat import ChatCompletionMessageParam as Message

INSTRUCTIONS = "Answer the user's last question briefly, from these passages."


def retrieve(searcher_url: str, question: str, history: list[Message]) -> list[dict[str, str]]:
    """Return the best passages for a question. This is Search-R1's request, with a history."""
    body = {"queries": [question], "topk": 3, "history": history}
    # With serve.token_env, add headers={"Authorization": f"Bearer {token}"}.
    reply = httpx.post(f"{searcher_url}/retrieve", json=body, timeout=60)
    reply.raise_for_status()
    passages: list[dict[str, str]] = reply.json()["result"][0]
    return passages


def main(searcher_url: str, model: str, *questions: str) -> None:
    client = OpenAI()
    history: list[Message] = []
    for question in questions:
        passages = retrieve(searcher_url, question, history)
        texts = [passage["contents"] for passage in passages]
        system: Message = {"role": "system", "content": "\n\n".join([INSTRUCTIONS, *texts])}

        history.append({"role": "user", "content": question})
        reply = client.chat.completions.create(model=model, messages=[system, *history])
        answer = reply.choices[0].message.content or ""
        history.append({"role": "assistant", "content": answer})

        sources = ", ".join(passage["id"] for passage in passages)
        print(f"{question} {answer} [{sources}]")


if __name__ == "__main__":
    main(*sys.argv[1:])
