"""Plants searches that find a question's answer, and near misses that find only its topic."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from judge._checking.answers import nearest_other
from smartsearch.agent import SearchTool
from smartsearch.base._files import is_on_hub
from smartsearch.base._text import mentions, normalize_words, search_terms
from smartsearch.data._evidence import HopProgress, is_source, shows
from smartsearch.evaluation._gold import gold_passages
from smartsearch.records import Passage, Question
from smartsearch.retrieval import BlockList
from smartsearch.retrieval._corpus import Corpus
from smartsearch.retrieval._store import PassageStore

_HITS = 10
_SEARCHES_A_CASE = 6  # A search may cost money, and not every one gives a case.
_SAMPLED_PASSAGES = 50_000
# The shares of an answer's words that a passage must hold to count as its source, and may hold to
# count as a near miss.
_LEAST_HELD, _MOST_HELD = 0.8, 0.5


@dataclass(frozen=True)
class PlantedSearches:
    """A query with a passage that answers it, and a near miss. `change` says what that one is."""

    question: Question
    query: str
    right: Passage
    wrong: Passage
    change: str


@contextmanager
def searching_a_sample(
    search: SearchTool, corpus: Corpus, block: Sequence[str]
) -> Iterator[SearchTool | None]:
    """Yield the tool on a temporary BM25 index of the corpus's start, which is quick to build.

    Yield None if the corpus has yet to be downloaded.
    """
    from smartsearch.retrieval._bm25 import Bm25Retriever, write_bm25  # bm25s is slow to load.

    passages = []
    if not is_on_hub(corpus.cache_key):
        block_list = BlockList(block)
        passages = [p for p in islice(corpus.read(), _SAMPLED_PASSAGES) if not block_list.blocks(p)]
    if not passages:
        yield None
        return
    with TemporaryDirectory() as folder:
        store = PassageStore.write(Path(folder), passages)
        keywords = Path(folder, "bm25")
        keywords.mkdir()
        write_bm25(keywords, store)
        yield replace(search, retriever=Bm25Retriever(store, keywords))


async def plant_searches(
    questions: Sequence[Question], search: SearchTool | None, count: int
) -> list[PlantedSearches]:
    """Return up to `count` cases with passages from the corpus.

    If those are under half, gold answers stand in for the passages of the rest.
    """
    planted: list[PlantedSearches] = []
    if search:
        for question in questions[: _SEARCHES_A_CASE * count]:
            found = await _from_corpus(question, search) if len(planted) < count else None
            if found:
                planted.append(found)
    if 2 * len(planted) >= count:
        return planted
    used = {case.question.id for case in planted}
    unused = (question for question in questions if question.id not in used)
    stand_ins = filter(None, (_from_gold_answers(question, questions) for question in unused))
    return [*planted, *islice(stand_ins, count - len(planted))]


async def _from_corpus(question: Question, search: SearchTool) -> PlantedSearches | None:
    """Search for the question, or for its first hop, and take the best hit of each kind."""
    progress = HopProgress(question, ())
    hop = progress.next_hop
    query = progress.query(hop) if hop else question.text
    passages = [search.cut(hit.passage, query) for hit in await search.hits(query, _HITS)]
    if hop:
        right = [passage for passage in passages if shows(passage, hop)]
    else:
        right = [passage for passage in passages if _states_answer(question, passage)]
    wrong = [passage for passage in passages if _is_only_on_topic(question, passage)]
    if not (right and wrong):
        return None
    return PlantedSearches(question, query, right[0], wrong[0], "a hit that lacks the answer")


def _from_gold_answers(question: Question, others: Sequence[Question]) -> PlantedSearches | None:
    """Write the question and a like one as entries of a list of questions and answers."""
    neighbour = nearest_other(question, others)
    if neighbour is None:
        return None
    right = Passage("right", question.text, question.answers[0])
    wrong = Passage("wrong", neighbour.text, neighbour.answers[0])
    return PlantedSearches(question, question.text, right, wrong, "a like question's answer")


def _states_answer(question: Question, passage: Passage) -> bool:
    if gold_passages(question) and not _is_gold(question, passage):
        return False
    answers = [a for a in question.answers if normalize_words(a) not in ("yes", "no")]
    return any(_share_held(set(search_terms(a)), passage) >= _LEAST_HELD for a in answers)


def _is_only_on_topic(question: Question, passage: Passage) -> bool:
    """Return whether the passage is no source, and lacks what the answers add to the question."""
    if _is_gold(question, passage) or any(is_source(passage, hop) for hop in question.hops):
        return False
    if any(mentions(passage.contents, hop.answer) for hop in question.hops):
        return False
    asked = set(search_terms(question.text))
    added = [set(search_terms(answer)) - asked for answer in question.answers]
    if not all(added):  # The answer only picks among the question's own words.
        return gold_passages(question) is not None
    return all(_share_held(terms, passage) <= _MOST_HELD for terms in added)


def _is_gold(question: Question, passage: Passage) -> bool:
    gold = gold_passages(question)
    return gold is not None and gold.name_of(passage) in gold.names


def _share_held(terms: set[str], passage: Passage) -> float:
    return len(terms.intersection(search_terms(passage.contents))) / max(1, len(terms))
