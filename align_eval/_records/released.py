"""What records of release 0.1.0 leave unsaid, because that release knew it by heart."""

from collections.abc import Mapping
from typing import Any

_NEVER_RANKED = ("l_objective", "effective_rank", "gini", "hoyer", "polysemy", "tokens_per_item")
_SUITES: dict[str, dict[str, tuple[str, ...]]] = {
    "shani": {"Categories": ("rosch73", "rosch75", "mccloskey78")},
    "agreement": {
        "Sentences": (
            *("nwrsa_web", "equiv_semantic", "equiv_syntactic", "equiv_entity", "equiv_discourse"),
            *("equiv_task", "cf_hierarchy", "cf_event_roles", "cf_logical_scope", "cf_discourse"),
            *("perturbation", "swjn", "jabberwocky"),
        )
    },
}


def upgraded(line: Mapping[str, Any]) -> dict[str, Any]:
    """The record with the keys that were added since. Nothing that it holds is changed."""
    if "against" in line:
        return dict(line)
    two_models = line["reference"] != "human"
    added: dict[str, Any] = {
        "against": "model" if two_models else "data",
        "better": None if line["metric"] in _NEVER_RANKED else "higher",
        "perfect": 1.0,
    }
    provenance: dict[str, Any] = {"settings": {"centre": "items"} if two_models else {}}
    if line["main"]:
        added["stands_for"] = "penultimate" if two_models else line["layer"]
        provenance["suites"] = _suites(line["task"])
        if provenance["suites"]:
            provenance["main_scores"] = 1 if two_models else 2
    if title := _beside(line):
        added["beside"] = title
    return added | dict(line) | {"provenance": provenance | line["provenance"]}


def _suites(task: str) -> list[dict[str, Any]]:
    return [
        {
            **{"name": name, "version": 1, "description": "", "protocol": None},
            "domains": {domain: dict.fromkeys(tasks, 1) for domain, tasks in domains.items()},
            "weights": dict.fromkeys(domains, 1.0),
        }
        for name, domains in _SUITES.items()
        if any(task in tasks for tasks in domains.values())
    ]


def _beside(line: Mapping[str, Any]) -> str:
    metric, params = line["metric"], line["params"]
    if metric in ("rsa", "cf_rsa") and not params:
        return metric
    # Only the whole sample's own K was resampled, so the frontier's other points have no interval.
    at_human_k = params.get("partition") == "kmeans" and line["ci_low"] is not None
    if metric == "l_objective" and params.get("beta") == 1 and line["condition"] is None:
        return "L human" if params.get("partition") == "human" else "L k-means" * at_human_k
    return ""
