"""The few records from which a board's tables and ranks can be made again."""

from align_eval._results.record import Record
from align_eval._results.result_set import ResultSet

_DECIMALS = 5


def slimmed(results: ResultSet) -> list[Record]:
    """What ranks need: the main scores, the parts of a panel's mean, and the scores at each suite's layer.

    A suite's layer is known only for a model that has the suite whole, so its records name no other suite.
    """
    scores = results.suite_scores()
    whole = {(score.model, score.suite.definition): score.suite for score in scores}
    kept = [record for score in scores for record in score.records]
    for main in results.where(lambda record: record.is_headline):
        kept += [main, *results.paired_parts(main)]

    def slim(record: Record) -> Record:
        line = record.to_dict()
        line.pop("health", None)
        if halves := record.details.halves:
            line["details"]["halves"] = [half and round(half, _DECIMALS) for half in halves]
        if record.provenance.suites:
            # A score that was made for an earlier version of a suite may count in this one.
            line["provenance"]["suites"] = [
                suite.to_dict()
                for (model, _), suite in whole.items()
                if model == record.model and suite.counts(record)
            ]
        return Record.read(line)

    # Records of one task are much alike, so they compress well side by side.
    return [slim(record) for record in sorted(set(kept), key=lambda record: (record.task, record.key))]
