"""Tasks whose stimuli are in their second version. The option `version` still selects the first."""

from align_eval.core import Request, UsageError

LATEST = 2


def chosen_version(request: Request) -> int:
    version: int = request.options.get("version", LATEST)
    if version not in (1, LATEST):
        raise UsageError(
            f"There is no version {version} of these stimuli. Give version=1 or version={LATEST}."
        )
    return version
