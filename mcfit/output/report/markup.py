"""Building HTML. Anything that is not already `Html` is escaped, so users' text stays text."""

import base64
import html
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import NamedTuple

from mcfit.output.text.escaping import visible
from mcfit.output.text.tables import Column, Row
from mcfit.records import Note

# Even if some text were left unescaped, the browser would run and fetch nothing.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_VOID = ("img", "meta")
# A table with more columns than these becomes a list of cards: on a phone, and everywhere.
_MOST_COLUMNS_ON_A_PHONE, _MOST_COLUMNS = 3, 9


class Html(str):
    """Markup that mcfit wrote."""


class Image(NamedTuple):
    kind: str  # such as "fit" or "trace"
    png: bytes
    inches: float  # its width
    remarks: Sequence[str] = ()


def join_html(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else html.escape(visible(part)) for part in parts))


def tag(name: str, /, *children: str, **attributes: str) -> Html:
    """Write an element. In an attribute's name, `class_` is class and `data_title` is data-title."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(visible(value))}"'
        for key, value in attributes.items()
        if value
    )
    return Html(f"<{name}{pairs}>" + ("" if name in _VOID else f"{join_html(children)}</{name}>"))


def document(title: str, *body: str) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Html(files(__package__).joinpath("style.css").read_text(encoding="utf-8"))),
    )
    return f"<!doctype html>\n{tag('html', head, tag('body', tag('main', *body)), lang='en')}\n"


def section(title: str, *content: str, level: int = 2, id: str = "") -> Html:
    """A section with nothing to say is left out."""
    return tag("section", tag(f"h{level}", title), *content, id=id) if any(content) else Html()


def table(columns: Sequence[Column], rows: Iterable[Row], style: str = "") -> Html:
    def cell(name: str, column: Column, content: str) -> Html:
        title = column.title if name == "td" and content else ""
        return tag(name, content, class_="" if column.is_text else "number", data_title=title)

    size = "wide" if len(columns) > _MOST_COLUMNS else "broad" * (len(columns) > _MOST_COLUMNS_ON_A_PHONE)
    head = tag("tr", *(cell("th", column, column.title) for column in columns))
    body = (tag("tr", *(cell("td", column, column.show(row)) for column in columns)) for row in rows)
    return tag("table", tag("thead", head), tag("tbody", *body), class_=f"{size} {style}".strip())


def facts(pairs: Iterable[tuple[str, str]]) -> Html:
    items = [tag("div", tag("dt", topic), tag("dd", text)) for topic, text in pairs if text]
    return tag("dl", *items) if items else Html()


def preformatted(text: str) -> Html:
    return tag("pre", Html("\n".join(join_html([line]) for line in text.rstrip().split("\n"))))


def notes(items: Iterable[Note]) -> Html:
    def one(note: Note) -> Html:
        prose, _, config = note["message"].partition("\n")
        heading = tag("strong", note["kind"].replace("_", " ").capitalize() + ". ")
        is_grave = note["kind"] in ("not_converged", "error")
        content = tag("p", heading, prose), config and preformatted(config)
        return tag("div", *content, class_="note bad" if is_grave else "note")

    return join_html(map(one, items))


def figure(image: Image, caption: str) -> Html:
    source = f"data:image/png;base64,{base64.b64encode(image.png).decode()}"
    picture = tag("img", alt=caption, style=f"width: {1.15 * image.inches:.1f}in", src=source)
    return tag("figure", picture, tag("figcaption", " ".join([caption, *image.remarks])))
