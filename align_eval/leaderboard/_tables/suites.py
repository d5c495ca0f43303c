"""The tables of suites: which scores count for each, and how its overall and domain scores are shown."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from align_eval._results import Record, ResultSet, SuiteScore, grouped
from align_eval._results.paired import Sum, Term, total
from align_eval._results.record import ANY_PROTOCOL, SuiteEntry
from align_eval._results.result_set import precedence
from align_eval._storage import digest
from align_eval.core._protocol import DEFAULT_PROTOCOL
from align_eval.leaderboard._commands import completing
from align_eval.leaderboard._names import non_empty, qualified, sentences, settings_of, task_label
from align_eval.leaderboard._tables.overview import Overview
from align_eval.leaderboard._tables.ranking import ranks
from align_eval.leaderboard._tables.table import OVERALL, PANEL_RULE, Row, Table, in_order, number_cell

BELOW_CEILING = "Below ceiling"
_MOST_NAMED = 3


def suite_overviews(tables: Sequence[Table], results: ResultSet) -> list[Overview]:
    """One for each suite and protocol. Of those that rank a model, the broadest against data is first."""
    full_size = [r for table in tables for r in table.records if not r.provenance.limit]
    counted = [record for record in full_size if not record.provenance.has_own_references]
    named = ((suite, record) for record in counted for suite in record.provenance.suites)
    # Each suite, in its fullest description, with the main scores that name it.
    suites = [
        (max((suite for suite, _ in pairs), key=lambda suite: len(suite.description)), [r for _, r in pairs])
        for _, pairs in sorted(grouped(named, lambda pair: _breadth(pair[0])).items())
    ]
    overviews: list[Overview] = []
    for suite, own in suites:
        versions = [(other, records) for other, records in suites if other.name == suite.name]
        version = f"version {suite.version}" if len(versions) > 1 else ""
        if not suite.one_layer and any(o.one_layer and o.version == suite.version for o, _ in versions):
            version += " at each task's own layer"
        if all((other.version, other.one_layer) <= (suite.version, suite.one_layer) for other, _ in versions):
            # A task that has not changed need not be run again for a new version of its suite.
            mains = [record for _, records in versions for record in records if record.task in suite.tasks]
            overviews += _by_protocol(suite, version, mains, tables, results)
        else:
            overviews += [
                each for each in _by_protocol(suite, version, own, tables, results) if each.has_overall_scores
            ]
    return sorted(overviews, key=lambda overview: (not overview.has_overall_scores, overview.between_models))


def _breadth(suite: SuiteEntry) -> tuple[object, ...]:
    """It tells suites apart, and sorts the broadest and the newest first."""
    return -len(suite.tasks), -suite.version, suite.definition


def _by_protocol(
    suite: SuiteEntry, version: str, mains: Sequence[Record], tables: Sequence[Table], results: ResultSet
) -> Iterator[Overview]:
    """The suite under the default protocol, and under any other in which a model has every score."""
    tasks = suite.tasks
    of_suite = [table for table in tables if table.task in tasks]
    eligible = ResultSet(filter(suite.counts, mains))
    variants: list[_SuiteTable] = []
    for protocol in [DEFAULT_PROTOCOL, *sorted({record.protocol for record in mains} - {DEFAULT_PROTOCOL})]:
        scores = _SuiteTable(suite, str(protocol), of_suite, eligible.under(protocol))
        if not variants or scores.columns != variants[-1].columns:
            variants.append(scores)
    complete_anywhere = {model for scores in variants for model in scores.complete}
    for scores in variants:
        is_default = scores.protocol == DEFAULT_PROTOCOL
        listed = {
            record.model: record
            for record in mains
            if record.model in scores.complete
            or (
                record.protocol == scores.protocol
                and (scores.complete or record.model not in complete_anywhere)
            )
            or (is_default and record.model not in complete_anywhere)
        }
        if listed and (is_default or scores.complete):
            yield scores.overview(listed, version, results)


def _below_ceiling(score: SuiteScore) -> float | None:
    """The mean gap to the ceilings in the model's own records, so that no other model moves it.

    A task that the model cannot do has no chance level by which to adjust its ceiling, and then there is no mean.
    """
    gaps = []
    for main, term in zip(score.mains, score.terms, strict=True):
        if main.details.noise_ceiling is not None:
            if term is None or (ceiling := main.adjusted(main.details.noise_ceiling)) is None:
                return None
            gaps.append(ceiling - total([term]))
    return fmean(gaps) if gaps else None


class _SuiteTable:
    """A suite under one protocol. Its columns are the one table that counts for each main score of each task."""

    def __init__(
        self, suite: SuiteEntry, protocol: str, tables: Sequence[Table], eligible: ResultSet
    ) -> None:
        self.suite, self.protocol, self._tables = suite, protocol, tables
        mains = set(eligible.where(lambda record: record.is_headline))
        counted = {table: [record for record in table.records if record in mains] for table in tables}
        self.columns: list[Table] = []
        self._unscored = []
        for task in suite.tasks:
            rivals = [table for table in tables if table.task == task and counted[table]]
            best = max((counted[table] for table in rivals), key=precedence, default=None)
            alike = [table for table in rivals if best and counted[table][0].comparison == best[0].comparison]
            own = [same_score[0] for same_score in grouped(alike, lambda table: table.score).values()]
            self.columns += own
            if len(own) < max((counted[table][0].provenance.main_scores for table in own), default=1):
                self._unscored.append(task)
        self._rows = [{r.model: r for r in column.records if suite.counts(r)} for column in self.columns]
        self.complete = {model for rows in self._rows[:1] for model in rows if not self._lacking(model)}
        """The models that have every score."""

    def overview(self, listed: Mapping[str, Record], version: str, results: ResultSet) -> Overview:
        """`listed` holds some record of each model that gets a row."""
        scores = {
            model: results.suite_score(self.suite, [rows[model] for rows in self._rows if model in rows])
            for model in listed
        }
        terms = {model: self._in_columns(model, score.terms) for model, score in scores.items()}
        tasks = [column.task for column in self.columns]
        means = {OVERALL: self.suite.shares(tasks)} | {
            name: self.suite.shares(tasks, name) for name in self._domains
        }
        rows, sums = zip(*(self._row(record, scores[model]) for model, record in listed.items()), strict=True)
        for row, rank in zip(rows, ranks(sums), strict=True):
            row.rank = rank
        table = self._table(in_order(rows), version)
        return Overview(
            title=qualified(self.suite.name, *table.qualifiers),
            about=table.about,
            description=self.suite.description,
            columns=self.columns,
            terms={row.model: terms[row.model] for row in table.rows},
            means=means,
            overall=table,
            scores=scores,
        )

    @property
    def _domains(self) -> list[str]:
        """Those that get a column."""
        return list(self.suite.domains) if len(self.suite.domains) > 1 else []

    def _in_columns(self, model: str, terms: Sequence[Term | None]) -> list[Term | None]:
        in_turn = iter(terms)
        return [next(in_turn) if model in rows else None for rows in self._rows]

    def _row(self, any_record: Record, score: SuiteScore) -> tuple[Row, Sum | None]:
        """A model's row, and its overall score if it is to be ranked."""
        records, lacking = score.records, self._lacking(any_record.model)
        obstacle = self._what_is_missing(any_record, lacking) if lacking else score.doubt
        unable = dict.fromkeys(r.task for r in records if r.status == "not_applicable")
        partial = dict.fromkeys(r.task for r in records if r.value is not None and r.details.coverage < 1)
        row = Row(
            records=records or [any_record],
            layer=score.layer,
            notes=non_empty(
                obstacle and f"not ranked: {obstacle}",
                unable and f"not applicable, so counted as chance: {', '.join(unable)}",
                partial and f"lowered for the items that it lacks: {', '.join(partial)}",
                any(record.details.partial_panel for record in records) and "panel member",
            ),
        )
        for domain in self._domains:
            if not self.suite.domains[domain].keys() & lacking and (mean := score.sum(domain)):
                row.beside[domain] = number_cell(total(mean))
        if lacking or not (overall := score.estimate()):
            return row, None
        (row.value, margin), row.chance = overall, 0.0
        if margin is not None:
            row.ci_low, row.ci_high = row.value - margin, row.value + margin
        if (gap := _below_ceiling(score)) is not None:
            row.beside[BELOW_CEILING] = number_cell(gap)
        return row, None if obstacle else score.sum()

    def _lacking(self, model: str) -> list[str]:
        absent = [
            column.task for column, rows in zip(self.columns, self._rows, strict=True) if model not in rows
        ]
        return list(dict.fromkeys([*self._unscored, *absent]))

    def _what_is_missing(self, any_record: Record, lacking: Sequence[str]) -> str:
        incomparable = (
            f" (on {table.task}, {difference.what} is {difference.mine}, not {difference.theirs})"
            for column in self.columns
            for table in self._tables
            if table.task == column.task and table.task in lacking
            for record in table.records
            if record.model == any_record.model
            for difference in record.comparison.differences(column.records[0].comparison)
        )
        which, to_run = ", ".join(lacking[:_MOST_NAMED]), lacking
        if len(lacking) > _MOST_NAMED:
            which, to_run = f"{which} and {len(lacking) - _MOST_NAMED} more", [self.suite.name]
        command = completing(any_record, to_run, self.protocol)
        return f"it lacks {which} under the {self.protocol} protocol{next(incomparable, '')}. Run: {command}"

    def _table(self, rows: Sequence[Row], version: str) -> Table:
        records = [record for row in rows for record in row.records]
        protocol = ANY_PROTOCOL if all(record.between_models for record in records) else self.protocol
        options = [option for column in self.columns for option in settings_of(column.records[0]).items()]
        for column in self.columns:
            if all(record.provenance.task_options for record in column.records):
                options += column.records[0].provenance.task_options.items()
        tags = {} if protocol == ANY_PROTOCOL else {f"protocol {protocol}": protocol}
        if version:
            tags[version] = version
        tags |= {f"{name}={value}": str(value) for name, value in options}
        return Table(
            id=f"{self.suite.name}-{self.protocol}-{digest(self.suite.definition)[:6]}",
            task=OVERALL,
            score=self.suite.name,
            protocol=protocol,
            rows=rows,
            qualifiers=list(tags),
            file_tags=list(tags.values()),
            about=self._about(records),
        )

    def _about(self, records: Sequence[Record]) -> str:
        domains = self.suite.domains
        weights = {domain: self.suite.weights.get(domain, 1.0) for domain in domains}
        uneven = len(set(weights.values())) > 1
        authors = dict.fromkeys(task_label(record) for record in records if record.provenance.authorship)
        biased = dict.fromkeys(record.metric for record in records if record.is_best_of_layers)
        capped = dict.fromkeys(c.task for c in self.columns if c.ceiling(adjust=True) is not None)
        over_domains = ", taken within each domain and then over domains" if len(domains) > 1 else ""
        return sentences(
            self.suite.description,
            f"The score is the mean of the tasks' main scores, adjusted so that 0 is chance{over_domains}",
            self.suite.one_layer and "All the numbers of a row are those of the model's best single layer",
            *(
                f"{qualified(domain, uneven and f'weight {weights[domain]:g}')}: {', '.join(tasks)}"
                for domain, tasks in domains.items()
            ),
            biased and f"For {' and '.join(biased)} a model's best layer counts, which is biased upward",
            capped and "The data are noisy, so no model can reach 1",
            capped and f"{BELOW_CEILING} is the mean distance to the noise ceilings of {', '.join(capped)}",
            any(record.details.partial_panel for record in records) and PANEL_RULE,
            authors and f"Not from people alone: {', '.join(authors)}",
        )
