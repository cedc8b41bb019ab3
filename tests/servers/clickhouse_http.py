"""A stand-in for ClickHouse's HTTP interface, in front of its real engine."""

import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.servers.process import HOST

_OF_THE_PROTOCOL = {
    "session_id",
    *("query", "query_id", "database", "wait_end_of_query", "client_protocol_version"),
    *(
        "send_progress_in_http_headers",
        "http_headers_progress_interval_ms",
        "enable_http_compression",
    ),
}


@contextmanager
def start(folder, profile=()):
    """Yield the URL, and the options and text of each query. `profile` has the user's settings."""
    import chdb

    queries = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            options = dict(parse_qsl(urlsplit(self.path).query))
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            queries.append((options, sql := options.get("query", "") + body))
            query, _, form = sql.rpartition("FORMAT ")
            own = [setting for setting in options.items() if setting[0] not in _OF_THE_PROTOCOL]
            try:
                with closing(chdb.connect(str(folder))) as engine:
                    for name, value in (*profile, *own):
                        engine.query("SET {} = '{}'".format(name, value.replace("'", "''")))
                    status, answer = (
                        200,
                        engine.query(*((query, form.strip()) if query else (sql, "TSV"))).bytes(),
                    )
            except Exception as error:
                status, answer = 500, str(error).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"clickhouse://reader:hunter2@{HOST}:{server.server_port}/default", queries
        finally:
            server.shutdown()
