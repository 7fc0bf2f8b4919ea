"""Holds an open report to the run that it was made from, and to the width of its window."""

import pytest

from smartsearch.records import Group
from smartsearch.runs import RecordFile
from smartsearch.train import GROUPS, read_history

_BROKEN_WORDS = """() => {
  const broken = [];
  for (const cell of document.querySelectorAll("th, td")) {
    const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
      for (const word of texts.currentNode.data.matchAll(/\\w{2,20}/g)) {
        const range = new Range();
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (range.getClientRects().length > 1) broken.push(word[0]);
      }
    }
  }
  return broken;
}"""
_TOO_WIDE = """() => [...document.querySelectorAll("html, table, #case")]
  .filter((each) => each.scrollWidth > each.clientWidth + 1)
  .map((each) => each.innerText.slice(0, 80))"""


def numbers(texts):
    return [None if text == "not trained" else float(text) for text in texts]


def check_groups(page, training):
    """Each group shows the rewards and advantages that the trainer stored, and that verl logged."""
    page.select_option("#stage", "rl")
    buttons = page.locator("#list button").all()
    shown = {0.0}
    for button, group in zip(buttons, RecordFile(training / GROUPS, Group), strict=True):
        button.click()
        rewards = page.locator(".rewards td[data-label=reward]").all_inner_texts()
        assert numbers(rewards) == pytest.approx([r.total for r in group.rewards], abs=0.0051)
        cells = page.locator(".rewards td[data-label$=advantage]").all_inner_texts()
        in_table = numbers(text for cell in cells if cell for text in cell.split(", "))
        beside_turns = numbers(page.locator(".turns .advantage").all_inner_texts())
        stored = [advantage for turns in group.advantages for advantage in turns]
        assert in_table == beside_turns == pytest.approx(stored, abs=0.0051)
        assert "run's own" not in page.inner_text("#case")
        assert ("not stored" in page.inner_text("#case")) == (not stored)
        shown.update(filter(None, in_table))
    if len(shown) > 1:
        for row in read_history(training):
            for name in {"critic/advantages/max", "critic/advantages/min"} & row["data"].keys():
                assert min(abs(row["data"][name] - value) for value in shown) < 0.0051


def check_widths(page):
    """On a laptop and on a phone, no word in a table is broken, and nothing scrolls sideways."""
    for width in (375, 1280):
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate(_BROKEN_WORDS) == []
        assert page.evaluate(_TOO_WIDE) == []
