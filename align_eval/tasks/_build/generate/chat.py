"""Questions to the models, through the OpenAI chat-completions protocol, and checks on their replies."""

import json
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from align_eval._service import NoAnswer, post
from align_eval.core import AlignEvalError, Options, UsageError
from align_eval.tasks._build.generate.journal import Journal

MAX_INVALID = 5
_CUT_OFF = " [cut off]"

_T = TypeVar("_T")
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}


@dataclass(frozen=True)
class Server:
    url: str
    model: str
    request: Options = field(default_factory=dict)
    """Fields to add to every request. `None` removes one."""

    def __post_init__(self) -> None:
        if not self.url.startswith(("http://", "https://")):
            raise UsageError(f"The URL of {self.model} must start with http:// or https://.")

    def complete(self, prompt: str, response_format: Options | None) -> str:
        messages = [{"role": "user", "content": prompt}]
        body = {"response_format": response_format, **self.request, "model": self.model, "messages": messages}
        given = {name: value for name, value in body.items() if value is not None}
        try:
            return post(f"{self.url.rstrip('/')}/chat/completions", given, _content)
        except NoAnswer as error:
            raise AlignEvalError(f"No completion from {self.model}: {error}\nRun again to resume.") from None


def _content(reply: Any) -> str:
    choice = reply["choices"][0]
    content = str(choice["message"]["content"] or "")
    return content + _CUT_OFF if choice.get("finish_reason") == "length" else content


def _answer(reply: str) -> str:
    """What follows a model's reasoning. Its chat template may have opened the block, so that only the end shows."""
    answer = reply.rpartition("</think>")[2]
    if "<think>" in answer or (answer.endswith(_CUT_OFF) and "{" in answer):
        raise ValueError("it is cut off, so it may be a draft")
    return answer


class Chat:
    def __init__(self, servers: Mapping[str, Server], journal: Journal) -> None:
        self._servers, self._journal = servers, journal
        self.invalid = 0

    def write(self, prompt: str, count: int, fields: Sequence[str]) -> list[list[str]]:
        """From the generator, `count` items, each with a sentence for every field."""
        items = self._items("generator", prompt, count, dict.fromkeys(fields, str))
        return [
            [unicodedata.normalize("NFC", " ".join(item[name].split())) for name in fields] for item in items
        ]

    def audit(self, prompt: str, count: int) -> list[str]:
        """From the auditor, what is wrong with each of `count` numbered items; empty if nothing is."""
        verdicts = self._items("auditor", prompt, count, {"number": int, "reason": str, "pass": bool})
        return ["" if v["pass"] else v["reason"].strip() or "it failed the audit" for v in verdicts]

    def screen(self, texts: Sequence[str]) -> str:
        """Why the guard refuses the texts; empty if it does not, or if there is no guard."""
        if "guard" not in self._servers:
            return ""
        return self._ask("guard", "\n".join(texts), None, _guard_verdict)

    def _items(self, role: str, prompt: str, count: int, fields: Mapping[str, type]) -> list[Any]:
        def parse(reply: str) -> list[Any]:
            # A server that ignores the schema may wrap the object in a code fence.
            items = json.loads(reply[reply.index("{") : reply.rindex("}") + 1])["items"]
            if len(items) != count:
                raise ValueError(f"{len(items)} items, not {count}")
            for number, item in enumerate(items, 1):
                typed = all(type(item[name]) is kind for name, kind in fields.items())
                # A verdict must name its item, or one that is skipped would shift the rest.
                if not typed or item.get("number", number) != number:
                    raise ValueError(f"item {number} is malformed")
            json.dumps(items, ensure_ascii=False).encode()  # half a surrogate pair could not be written
            return items

        numbers = {"enum": list(range(1, count + 1))}
        item = _object(
            {n: {"type": _JSON_TYPES[t]} | (numbers if t is int else {}) for n, t in fields.items()}
        )
        schema = _object({"items": {"type": "array", "items": item, "minItems": count, "maxItems": count}})
        shape = ", ".join(f'"{name}": <{_JSON_TYPES[kind]}>' for name, kind in fields.items())
        prompt += f'\n\nReply with JSON alone: {{"items": [{{{shape}}}]}}, with exactly {count} in "items".'
        form = {"type": "json_schema", "json_schema": {"name": "items", "strict": True, "schema": schema}}
        return self._ask(role, prompt, form, parse)

    def _ask(self, role: str, prompt: str, form: Options | None, parse: Callable[[str], _T]) -> _T:
        server = self._servers[role]
        # Only new replies count toward the limit, or a resumed run would stop where the last one did.
        limit = self._journal.grew + MAX_INVALID
        while True:
            reply = self._journal.reply(role, prompt, lambda: server.complete(prompt, form))
            try:
                return parse(_answer(reply))
            except (ValueError, LookupError, TypeError) as error:
                self.invalid += 1
                if self._journal.grew == limit:
                    raise AlignEvalError(
                        f"The {role}, {server.model}, gave {MAX_INVALID} invalid replies in a row. The last "
                        f"ended in {reply[-200:]!r}. If it was cut off, raise max_tokens with --request. "
                        "Run again to resume."
                    ) from error


def _object(properties: Options) -> Options:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def _guard_verdict(reply: str) -> str:
    """Llama Guard answers `safe`, or `unsafe` and the codes of the hazards."""
    return {"safe": "", "unsafe": "the safety screen refused it"}[reply.lower().split()[0]]
