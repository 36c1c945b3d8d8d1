"""A proxy on loopback before an S3 server, which on request answers as Amazon does when it is overloaded."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

_BODY = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"
_HEAD = b"HTTP/1.1 503 Slow Down\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % len(_BODY)


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        client, proxy = self.request, self.server
        with suppress(OSError), socket.create_connection(proxy.target) as server:
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (sender := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                if sender is client and proxy.is_busy:
                    proxy.refusals += 1
                    client.sendall(_HEAD + (b"" if data.startswith(b"HEAD") else _BODY))
                    while client.recv(1 << 16):
                        pass
                    return
                (server if sender is client else client).sendall(data)


@contextmanager
def busy_proxy(endpoint):
    """Set `is_busy`; `refusals` counts the requests that then came."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as proxy:
        address = urlsplit(endpoint)
        proxy.target, proxy.daemon_threads = (address.hostname, address.port), True
        proxy.is_busy, proxy.refusals, proxy.endpoint = False, 0, f"http://127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
