"""An embedding service on the loopback interface."""

import base64
import json
import random
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np


def vector(text, width=8):
    return np.random.default_rng(list(text.encode())).normal(size=width).astype("<f4")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.keys.add(self.headers["Authorization"])
        event = server.script.pop(0) if server.script else None
        if event == "die":
            return
        if self.path != "/v1/embeddings" or len(body["input"]) > server.most_texts:
            event = 400
        elif max(map(len, body["input"])) > server.refuses_over:
            event = server.refuses_with
        self.send_response(event or 200)
        if event == 429:
            self.send_header("Retry-After", server.retry_after)
        self.end_headers()
        reply = (
            server.refusal(self.headers["Authorization"])
            if event
            else json.dumps({"data": server.answer(body)})
        )
        self.wfile.write(reply.encode())

    def log_message(self, *_):
        pass


class Service(HTTPServer):
    """Shuffles its replies. `script` holds what meets the next requests: a status, `die`, or `None`."""

    lists, cuts_at, refuses_over, retry_after = False, None, 10**6, "0"
    most_texts, refuses_with = 10**6, 400

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.answered, self.keys, self.spoil = [], [], set(), lambda items: items
        self.model, self.refusal = vector, lambda key: json.dumps({"error": f"refused {key}"})

    def answer(self, body):
        self.answered += body["input"]
        vectors = [
            self.model(text[: self.cuts_at], body.get("dimensions", 8)).astype("<f4")
            for text in body["input"]
        ]
        forms = [each.tolist() if self.lists else base64.b64encode(each).decode() for each in vectors]
        items = self.spoil([{"index": index, "embedding": form} for index, form in enumerate(forms)])
        return random.Random(0).sample(items, len(items))


@contextmanager
def serving():
    with Service() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
