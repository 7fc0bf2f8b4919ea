import html

import pytest

from smartsearch.base import SmartSearchError
from smartsearch.synthesis._folders import read_page_folder
from smartsearch.synthesis._graph import Graph, paths
from smartsearch.synthesis._pages import Page, read_page_file

from support.records import write_rows

MARKED = 'It stands on the <a href="river%20Venn#mouth">River Venn</a> & <a href="Gone">more</a>.'
VENN = "It runs past Orla."


def graph_of(pages):
    return Graph(lambda: pages, 100, 32)


def links_of(graph):
    return {title: sorted(link.value for link in e.links) for title, e in graph.entities.items()}


def link_lists(folder):
    orla = {"Title": "Orla", "text": "It stands on the River Venn & more."}
    rows = [
        {**orla, "links": ["river_Venn", "Gone", "Orla"]},
        {"title": "River Venn", "text": VENN, "links": ["Old Orla"]},
        {"title": "Old Orla", "text": "#REDIRECT [[Orla]]"},
    ]
    return list(read_page_file(write_rows(folder / "pages.jsonl", *rows)))


def wikiextractor_json(folder):
    (folder / "AA").mkdir()
    texts = {"Orla": MARKED, "River Venn": 'It runs past <a href="Orla">Orla</a>.', "Old Orla": ""}
    rows = ({"id": "1", "title": t, "text": html.escape(x, quote=False)} for t, x in texts.items())
    write_rows(folder / "AA/wiki_00", *rows)
    return list(read_page_folder(folder))


def wikiextractor_xml(folder):
    texts = {"Orla": MARKED, "River Venn": 'It runs past <a href="Orla">Orla</a>.'}
    (folder / "wiki_00").write_text(
        "".join(
            f'<doc id="1" url="u" title="{t}">\n{t}\n\n{html.escape(x, quote=False)}\n</doc>\n'
            for t, x in texts.items()
        )
    )
    return list(read_page_folder(folder))


def markdown(folder):
    (folder / "rivers").mkdir()
    (folder / "orla.md").write_text(
        "---\ntags: town\n---\n# Orla\n\nIt stands on the [River Venn](rivers/the%20venn.md#mouth) "
        "& [more](https://example.org/a).",
        encoding="utf-8-sig",
        newline="\r\n",
    )
    (folder / "rivers/the venn.md").write_text("# River Venn\nIt runs past [[orla|Orla]].")
    (folder / "empty.md").touch()
    return list(read_page_folder(folder))


def web_pages(folder):
    (folder / "venn").mkdir()
    (folder / "orla.html").write_text(
        "<title>Orla - Atlas</title><nav>Home</nav><h1>Orla</h1><script>x = 1</script>"
        '<p>It stands on the <a href="venn/">River Venn</a> &amp; more.'
    )
    (folder / "old.html").write_text('<meta http-equiv="refresh" content="0; url=orla.html">')
    (folder / "venn/index.html").write_text(
        '<title>River Venn</title><p>It runs past <a href="../old.html?a=1">Orla</a>.'
    )
    return list(read_page_folder(folder))


@pytest.mark.parametrize(
    "read", [link_lists, wikiextractor_json, wikiextractor_xml, markdown, web_pages]
)
def test_every_form_gives_the_same_graph(read, tmp_path):
    graph = graph_of(read(tmp_path))
    assert links_of(graph) == {"Orla": ["River Venn"], "River Venn": ["Orla"]}
    assert [p.text for p in graph.passages()] == ["It stands on the River Venn & more.", VENN]


def test_redirects_are_aliases_and_a_circle_of_them_is_a_dead_link():
    moved = {"Salt Town": "Old Orla", "Old Orla": "Orla", "A": "B", "B": "A"}
    pages = [Page(title, redirect=target) for title, target in moved.items()]
    pages += [Page("Orla", "A town."), Page("Venn", "By Salt Town and A.", ("Salt Town", "A"))]
    graph = graph_of(pages)
    assert links_of(graph) == {"Orla": [], "Venn": ["Orla"]}
    assert set(graph.names("Orla")) == {"Orla", "Old Orla", "Salt Town"}


def test_a_hub_is_sampled_and_a_cycle_is_no_longer_path():
    names = tuple(f"Town {n}" for n in range(5000))
    towns = (Page(name, "In the Atlas.", ("Atlas",)) for name in names)
    graph = graph_of([Page("Atlas", ". ".join(names), names), *towns])
    assert len(graph.entities["Atlas"].links) == 32
    found = [any(paths("Town 1", n, lambda t: graph.entities[t].links)) for n in (1, 2, 3)]
    assert found == [True, True, False]


def test_pages_that_share_a_title_are_both_kept():
    graph = graph_of([Page("Setup", "One."), Page("Other", "Two."), Page("Setup", "Three.")])
    assert [p.id for p in graph.passages()] == ["Setup#0", "Other#0", "Setup (2)#0"]


@pytest.mark.parametrize("row", [{"text": "No title."}, {"title": "A", "links": "B"}])
def test_a_bad_row_is_named(row, tmp_path):
    path = write_rows(tmp_path / "pages.jsonl", {"title": "Z", "text": "Fine."}, row)
    with pytest.raises(SmartSearchError, match=r"pages\.jsonl:2: "):
        list(read_page_file(path))
