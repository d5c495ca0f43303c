"""Brings stored records to today's form as they are read. Nothing else knows what earlier versions wrote.

Version 0.1.0 wrote two forms. The first lacks `against` and the other keys that describe a metric or a suite.
"""

import re
from collections.abc import Mapping
from typing import Any

from align_eval._results.fingerprints import versioned

ALWAYS_WRITTEN = (
    *("protocol", "task", "model", "reference", "metric", "status", "value", "ci_low", "ci_high", "chance"),
    *("params", "details", "provenance", "condition", "layer", "n", "main"),
)
"""The keys that a record of any version has."""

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
_CONCEPT_METRICS = (
    *("ami", "nmi", "ari", "silhouette", "typicality_rho", "l_objective"),
    *("effective_rank", "gini", "hoyer"),  # Their peak is at AMI's.
)
_LINEAR_METRICS = ("procrustes", "linear_predictivity", "linear_predictivity_ols", "cka")
_STEP_IN_NAME = re.compile(
    r"(?i)(.*?(?:step|checkpoint|ckpt|epoch|iter(?:ation)?|[@/](?=\d+/?$)))[-_= ]?(\d{1,15})(?!\d)"
)


def upgraded(line: Mapping[str, Any]) -> dict[str, Any]:
    """The record with the keys that were added since it was written."""
    first_form = "against" not in line
    record = _with_later_keys(line) if first_form else dict(line)
    provenance = {"task_spec": line["task"], "task_version": 1, "main_scores": 1} | record["provenance"]
    if provenance.get("versions", {}).get("align-eval") == "0.1.0":
        if why := _why_superseded(record, first_form):
            provenance["superseded"] = why
        provenance["model"] = _with_versioned_fingerprints(provenance.get("model"))
        record["details"] = _without_another_metrics_ceiling(record)
    # Earlier versions had only the name to tell a checkpoint by, and so has a run on saved checkpoints.
    if "step" not in record and (named := _STEP_IN_NAME.match(record["model"])):
        record |= {"run": named[1], "step": int(named[2])}
    return record | {"provenance": provenance}


def counts_unscored_groups(record: Any) -> bool:
    """Whether groups without a score lower the record's coverage. In the first form, they lower only its `n`."""
    return record.health is not None


def _with_versioned_fingerprints(model: Any) -> dict[str, Any]:
    """A corrected network's version stood beside its fingerprints, under `readout`. Now it is within them."""
    if "architecture" not in model or not isinstance(model.get("readout"), dict):
        return model
    version = (model := dict(model)).pop("readout")
    return model | {
        name: versioned(model[name], version) for name in ("fingerprint", "contents") if model.get(name)
    }


def _why_superseded(record: Mapping[str, Any], first_form: bool) -> str:
    """How the score differs from what the same metric and settings give today, if it does."""
    metric, provenance = record["metric"], record["provenance"]
    if metric == "linear_predictivity" and (
        first_form or provenance.get("task_options", {}).get("penalty_by") == "gcv"
    ):
        return "penalty by generalised cross-validation"
    if metric in ("similarity_rho", "odd_one_out"):
        return "its interval and its choice of a layer came from other halves"
    if metric == "encoding_r":
        return "one penalty for all channels, by leaving out each row"
    concepts = metric in _CONCEPT_METRICS and record["protocol"] == "fair"
    linear = metric in _LINEAR_METRICS and provenance.get("settings", {}).get("centre") == "standardise"
    return "vectors not standardised" if concepts or linear else ""


def _without_another_metrics_ceiling(record: Mapping[str, Any]) -> dict[str, Any]:
    """One metric's noise ceiling was noted on all of a task's main scores."""
    details = dict(record["details"])
    if details.get("noise_ceiling_of", record["metric"]) != record["metric"] and "noise_ceiling" in details:
        details["other_noise_ceiling"] = details.pop("noise_ceiling")
    return details


def _with_later_keys(line: Mapping[str, Any]) -> dict[str, Any]:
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
        return "L human" if params.get("partition") == "human" else "L k-means" if at_human_k else ""
    return ""
