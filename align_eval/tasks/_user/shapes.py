"""The tasks that take a user's own words in categories, or sentences."""

import logging
import math
from collections import defaultdict

from align_eval.core import Request, UsageError
from align_eval.tasks._families import (
    concept_task,
    corpus,
    corpus_task,
    groups,
    groups_task,
    pairs,
    pairs_task,
)
from align_eval.tasks._kinds.norms import Norms
from align_eval.tasks._kinds.sentences import Sentences
from align_eval.tasks._user.checks import LOST_CHARACTER
from align_eval.tasks._user.grid import fold, listed
from align_eval.tasks._user.table import Table
from align_eval.tasks._user.words_or_texts import are_sentences, chosen
from align_eval.tasks._wording import WORD_OPTIONS, readouts

_DIRECTIONS = {"higher": 1, "lower": -1}
_YES = ("true", "t", "yes", "y", "x", "1", "1.0")
_MARKS = (*_YES, "false", "f", "no", "n", "0", "0.0")


def _load_concepts(request: Request) -> Norms:
    table = Table(request, ["item", "category"], ["typicality"])
    table.leave_out_other_rows(["item", "category"], ["typicality"] if "typicality" in table else [])
    items, categories = table.words("item"), table.labels("category")
    ratings = table.numbers("typicality") if "typicality" in table else []
    by_name = "lower" if "atypical" in table.titles.get("typicality", "") else "higher"
    direction = chosen(request, "typical", [*_DIRECTIONS], by_name)

    first: dict[tuple[str, str], float] = {}
    for row, rating in enumerate(ratings):
        earlier = first.setdefault((items[row], categories[row]), rating)
        agree = earlier == rating or (math.isnan(earlier) and math.isnan(rating))
        if items[row] and not agree:
            table.refuse(
                row, "item has another rating in the same category. Keep one, or their mean", items[row]
            )
    table.drop_repeats(items, categories)
    own = [
        row
        for row, rating in enumerate(ratings)
        if fold(items[row]) == fold(categories[row]) and not math.isnan(rating)
    ]
    for row in own:
        table.warn(row, "the item is its category's name, so its typicality is left out", items[row])
        ratings[row] = math.nan

    about = table.finish()
    if are_sentences(items) and not request.options["template"]:
        raise UsageError(
            f"{request.path}: the items are sentences, and the template is for words. To show them as they are, "
            "set --task-arg template={word} --task-arg keep_case=true."
        )
    if not ratings and table.extras:
        logging.getLogger("align_eval").warning(
            f"{request.path} has no typicality ratings. If one of its other columns holds them "
            f"({listed([*table.extras], 10)}), set --task-arg typicality_column=NAME. If each participant has "
            "a column, add one of their means, and name that."
        )
    return Norms(
        table.kept(items),
        table.kept(categories),
        [_DIRECTIONS[direction] * rating for rating in table.kept(ratings)] or None,
        readouts=readouts(request),
        keep_case=request.options["keep_case"],
        notes=table.notes | ({"self_pairs": len(own)} if own else {}),
        **about,
    )


def _load_corpus(request: Request) -> Sentences:
    table = Table(request, ["text"])
    texts = table.words("text", damaged_ok=True)
    if table.extras and texts and texts[-1].lower().rstrip("s:") in ("total", "grand total"):
        table.refuse(len(texts) - 1, "this looks like a row of totals. Delete it", texts[-1])
    for row, text in enumerate(texts):
        if LOST_CHARACTER in text:  # web text has a few, and no judgement is lost with them
            table.warn(row, "left out, since it lost a character to a wrong encoding", text)
            table.drop(row)
    table.drop_repeats(texts)
    return corpus(table.kept(texts), **table.finish())


def _load_pairs(request: Request) -> Sentences:
    table = Table(request, ["text", "perturbed"])
    texts, perturbed = table.words("text"), table.words("perturbed")
    table.drop_repeats(texts, perturbed)
    first: dict[str, str] = {}
    unchanged = set()
    any_changed = texts != perturbed  # a file in which none is, is a control condition
    for row, (text, changed) in enumerate(zip(texts, perturbed, strict=True)):
        if text == changed and any_changed:
            table.warn(row, "left out, since text and perturbed are the same")
            table.drop(row)
            unchanged.add(text)
        elif text and first.setdefault(text, changed) != changed:
            cause = "text is in an earlier pair too, which would inflate the scores"
            table.refuse(
                row, f"{cause}. Keep one pair for each text, with a file for each kind of change", text
            )
    notes = {"self_pairs": len(unchanged)} if unchanged else {}
    return pairs(table.kept(texts), table.kept(perturbed), notes=notes, **table.finish())


def _load_groups(request: Request) -> Sentences:
    table = Table(request, ["group", "text"], ["anchor"])
    names, texts = table.labels("group"), table.words("text")
    anchors = _anchors(table, names, texts) if "anchor" in table else {}
    table.drop_repeats(names, texts)
    about, names = table.finish(), table.kept(names)
    return groups(
        table.kept(texts), names, [anchors[name] for name in dict.fromkeys(names) if anchors], **about
    )


def _anchors(table: Table, names: list[str], texts: list[str]) -> dict[str, str]:
    """Each group's anchor, from a column that marks its row or holds its text. It is not a neighbour."""
    cells = table.words("anchor", blank_ok=True)
    marks = [cell.lower() in _MARKS for cell in cells]
    by_mark = 2 * sum(marks) >= sum(map(bool, cells))
    for row, cell in enumerate(cells):
        if cell and (marks[row] != by_mark or (cell.isdigit() and not marks[row])):
            table.refuse(row, "anchor must hold either true and false, or sentences, but not both", cell)
    if by_mark:
        cells = [text if cell.lower() in _YES else "" for text, cell in zip(texts, cells, strict=True)]

    members = defaultdict(list)
    for row, name in enumerate(names):
        members[name].append(row)
    anchors: dict[str, str] = {}
    taken = set()
    for name, rows in members.items():
        anchors[name] = anchor = next((cells[row] for row in rows if cells[row]), "")
        if not anchor:
            table.refuse(rows[0], "the group has no anchor, though the file has a column for it", name)
        elif anchor in taken:
            table.refuse(rows[0], "the group has the same anchor as an earlier one", anchor)
        elif all(texts[row] == anchor for row in rows):
            table.refuse(rows[0], "the group has no text but its anchor", name)
        taken.add(anchor)
        for row in rows:
            if cells[row] not in ("", anchor):
                table.refuse(row, "the group has a second anchor", cells[row])
            if texts[row] == anchor:
                table.drop(row)
    return anchors


TASKS = (
    concept_task(
        name="concepts:",
        description="Your words in categories. Columns: item, category, optional typicality",
        load=_load_concepts,
        options=WORD_OPTIONS
        | Table.options("item", "category", "typicality")
        | {"typical": "", "keep_case": False},
    ),
    corpus_task(
        name="corpus:",
        description="Your sentences. Column: text; or a .txt file with one a line",
        load=_load_corpus,
        options=Table.options("text"),
    ),
    pairs_task(
        name="pairs:",
        description="Your sentences with a changed form of each. Columns: text, perturbed",
        load=_load_pairs,
        options=Table.options("text", "perturbed"),
    ),
    groups_task(
        name="groups:",
        description="Your sentences in groups. Columns: group, text, optional anchor",
        load=_load_groups,
        options=Table.options("group", "text", "anchor"),
    ),
)
