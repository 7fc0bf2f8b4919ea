"""Our judge as the reward of TRL's own GRPOTrainer: python with_trl.py MODEL FOLDER

The model's chat template must have tool calls, as Qwen's has.
"""

import os
import sys
from pathlib import Path
from typing import Any

import judge
from smartsearch.retrieval import open_index

QUESTION, ANSWER = "Who designed the Orvane Lighthouse?", "Mira Tolland"


def reward(prompts: list[Any], completions: list[Any], answer: list[str], **_: Any) -> list[float]:
    rollouts = zip(prompts, completions, answer, strict=True)
    return [judge.score(asked + said, gold).reward.total for asked, said, gold in rollouts]


def main(model: str, folder: str) -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # Before TRL loads, or it reports its use.
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    corpus = str(Path(__file__).with_name("corpus.jsonl"))
    index = open_index(f"{folder}/index", corpus, kind="bm25")

    async def search(query: str) -> str:
        """Finds the passage that best matches a query.

        Args:
            query: What to look for.
        """
        return "\n\n".join(hit.passage.contents for hit in await index.search(query, 1))

    rows = [{"prompt": [{"role": "user", "content": QUESTION}], "answer": ANSWER}]
    sizes = {"num_generations": 8, "per_device_train_batch_size": 8, "max_completion_length": 256}
    config = GRPOConfig(folder, max_steps=2, logging_steps=1, bf16=False, report_to="none", **sizes)
    GRPOTrainer(model, reward, config, Dataset.from_list(rows), tools=[search]).train()


if __name__ == "__main__":
    main(*sys.argv[1:])
