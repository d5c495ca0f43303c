"""The table that a run prints: each task's main scores, best first."""

from collections import defaultdict
from collections.abc import Sequence

from align_eval._records import Record, key
from align_eval._text import text_table

_HEADER = ("Model", "Against", "Score", "Layer", "Value", "95% interval", "Chance", "n", "Notes")
_RIGHT_ALIGNED = ("Value", "Chance", "n")
_BESIDE_MAIN = ("rsa", "cf_rsa")


def score_name(record: Record) -> str:
    """Such as `nw_rsa knn k_prop=0.05` or `rsa (intact)`."""
    params = [
        str(value) if name == "weights" else f"{name}={value}" for name, value in record["params"].items()
    ]
    return " ".join(
        [record["metric"], *params, *([f"({record['condition']})"] if record["condition"] else [])]
    )


def reference_name(record: Record) -> str:
    """A concept task's records say `human` whoever made its labels."""
    by_a_model = record["reference"] == "human" and record["provenance"].get("authorship") == "model-labelled"
    return "labels" if by_a_model else record["reference"]


def run_table(records: Sequence[Record]) -> str:
    by_task = defaultdict(list)
    for record in records:
        by_task[record["task"]].append(record)
    return "\n\n".join(_task_table(task, rows) for task, rows in by_task.items())


def _task_table(task: str, records: Sequence[Record]) -> str:
    first = records[0]
    limit, authorship = first["provenance"]["limit"], first["provenance"]["authorship"]
    marks = [f"protocol {first['protocol']}"] * (first["reference"] == "human")
    marks += [authorship] * bool(authorship) + [f"--limit {limit}"] * bool(limit)
    by_score = defaultdict(list)
    for record in _shown(records):
        by_score[score_name(record), record["reference"] == "human" and record["layer"]].append(record)
    rows, footer = [], []
    for (name, _), alike in sorted(
        by_score.items(), key=lambda item: not any(row["main"] for row in item[1])
    ):
        rows += [_cells(record) for record in sorted(alike, key=_rank)]
        if (pairs := alike[0]["details"].get("all_pairs")) and pairs["jackknife_se"] is not None:
            footer.append(
                f"{name}, mean over pairs: {_number(pairs['mean'])}, SEM over pairs {_number(pairs['sem'])}, "
                f"jackknife SE over {pairs['models']} models {_number(pairs['jackknife_se'])}"
            )
    title = f"{task} ({', '.join(marks)})" if marks else task
    return "\n".join([title, text_table([_HEADER, *rows], _RIGHT_ALIGNED), *footer])


def _shown(records: Sequence[Record]) -> list[Record]:
    """The main scores with RSA beside them; or all, if `--metrics` or `--layers` left no main score."""
    place = ("model", "reference", "layer")
    places = {key(record, place) for record in records if record["main"] and record["status"] != "error"}
    with_main = {record["model"] for record in records if record["main"] and record["status"] != "error"}
    with_mean = {record["model"] for record in records if record["reference"] == "panel"}
    with_peak = {record["model"] for record in records if record["layer"] == "peak"}

    def is_shown(record: Record) -> bool:
        if record["main"]:
            return True
        if record["model"] in with_main:
            return record["metric"] in _BESIDE_MAIN and not record["params"] and key(record, place) in places
        if record["model"] in with_mean:
            return record["reference"] == "panel"
        return record["model"] not in with_peak or record["layer"] in ("static", "peak")

    return [record for record in records if is_shown(record)]


def _rank(record: Record) -> tuple[bool, bool, float]:
    # A mean over part of the panel is not ranked against full means.
    return record["value"] is None, bool(record["details"].get("partial_panel")), -(record["value"] or 0)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:z.3f}"


def _cells(record: Record) -> list[str]:
    details = record["details"]
    notes = [
        record["status"] != "ok" and f"{record['status']}: {record['reason'].partition(chr(10))[0][:160]}",
        record["provenance"]["model"].get("control") and "control",
        details.get("partial_panel") and f"mean of the other {len(details['references'])}: not ranked",
        "chance_adjusted" in details and f"adjusted {_number(details['chance_adjusted'])}",
        "held_out" in details
        and f"held out on halves {_number(details['held_out'])}, bias {_number(details['selection_bias'])}",
        details.get("noise_ceiling_of") == record["metric"]
        and f"noise ceiling {details['noise_ceiling']:.3f}",
        "drop" in details and f"drop {_number(details['drop'])}",
        "word_overlap" in details and f"word overlap {details['word_overlap']:.2f}",
        details.get("coverage", 1) < 1 and f"coverage {details['coverage']:.1%}",
        "truncated" in details and f"{details['truncated']} truncated",
        details.get("flag"),
    ]
    return [
        record["model"],
        reference_name(record),
        score_name(record),
        f"{record['layer']} ({details['layer']})" if "layer" in details else str(record["layer"]),
        _number(record["value"]),
        "-" if record["ci_low"] is None else f"[{_number(record['ci_low'])}, {_number(record['ci_high'])}]",
        _number(record["chance"]),
        str(record["n"]),
        "; ".join(note for note in notes if note),
    ]
