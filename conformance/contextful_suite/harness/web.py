"""HTTP exchanges, each under the run's deadline and size cap."""

import ipaddress
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from functools import cache
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import SplitResult, urlsplit

from contextful_suite.harness.errors import Blocked, TargetBroke
from contextful_suite.harness.process import OUTPUT_CAP_BYTES
from contextful_suite.harness.reply import Reply

if TYPE_CHECKING:
    import httpx

_T = TypeVar("_T")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def authority(address: tuple[str, int]) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def loopback_url(url: str) -> SplitResult:
    """Credentials and hostile input go to this machine only, whatever a target announces."""
    try:
        parts = urlsplit(url)
        on_loopback = is_loopback(parts.hostname or "")
        if parts.scheme == "http" and parts.port and "@" not in parts.netloc and on_loopback:
            return parts
    except ValueError:
        pass
    raise Blocked(f"the listener's URL must be http://, a loopback address and a port, not {url}")


@cache
def shared_client() -> "httpx.Client":
    import httpx

    # No connection is kept: a server may close each one, or count an idle one against its ceiling.
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    # The variables may name a private authority, as SSL_CERT_FILE does, but never a proxy.
    return httpx.Client(trust_env=False, verify=httpx.create_ssl_context(), limits=limits)


def within(seconds: float, work: Callable[[], _T]) -> _T:
    """A socket's timeout starts again at each byte, so the whole wait is timed from outside."""
    outcome: Future[_T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    try:
        return outcome.result(seconds)
    except TimeoutError:
        raise TargetBroke(f"the target hung: no answer within {seconds:g} s") from None


def capped(chunks: Iterable[bytes]) -> bytes:
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > OUTPUT_CAP_BYTES:
            raise TargetBroke(f"the target flooded a body with over {OUTPUT_CAP_BYTES >> 20} MiB")
    return bytes(body)


def fetch(method: str, url: str, headers: Mapping[str, str], body: bytes, seconds: float) -> Reply:
    import httpx

    client = shared_client()
    # Built apart from the client, which would add its own headers and an earlier answer's cookies.
    timeout = {"timeout": httpx.Timeout(seconds).as_dict()}
    request = httpx.Request(method, url, headers=headers, content=body, extensions=timeout)

    def exchange() -> Reply:
        try:
            response = client.send(request, stream=True)
            try:
                return Reply(response.status_code, response.headers, capped(response.iter_raw()))
            finally:
                response.close()
        except httpx.TimeoutException:
            raise TimeoutError from None
        except httpx.LocalProtocolError:
            raise  # The check's own request is malformed: that needs a raw socket.
        except httpx.TransportError as error:
            raise TargetBroke(f"the target gave no HTTP response: {error!r}") from None

    return within(seconds, exchange)


def describe(reply: Reply) -> str:
    """A response as a transcript shows it."""
    fields = "".join(f"{name}: {value}\n" for name, value in reply.headers.items())
    return f"{reply.status}\n{fields}{reply.text}"
