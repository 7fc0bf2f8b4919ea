"""Web pages as documents. Only public addresses are ever asked, after a redirect too."""

import asyncio
import ipaddress
import socket
from collections.abc import Callable

import httpx
from cachetools import LRUCache

from smartsearch.base._errors import ToolError
from smartsearch.records import Passage
from smartsearch.retrieval._blocking import BlockList
from smartsearch.retrieval._document_store import UNKNOWN, DocumentStore

_REDIRECTS = 5
_CACHED_CHARACTERS = 2**26
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_READABLE = ("text/", "application/xhtml", "application/xml", "application/json")


def is_public(address: str) -> bool:
    """Whether an IP address is public. An IPv6 address that carries an IPv4 one is not."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address) and (ip not in _GLOBAL_UNICAST or ip.sixtofour):
        return False
    return ip.is_global and not ip.is_multicast


class WebDocuments:
    """Fetches web pages by their address. Any other name is looked for in `otherwise`."""

    def __init__(
        self,
        block_list: BlockList,
        max_bytes: int,
        seconds: float,
        otherwise: DocumentStore | None = None,
        allows: Callable[[str], bool] = is_public,
    ) -> None:
        self._block_list = block_list
        self._max_bytes = max_bytes
        self._seconds = seconds
        self._otherwise = otherwise
        self._allows = allows
        self._pages = LRUCache[str, Passage](_CACHED_CHARACTERS, lambda page: len(page.text))
        self._tls = httpx.create_ssl_context()

    async def read(self, name: str) -> Passage:
        if not name.lower().startswith(("http://", "https://")):
            if self._otherwise is None:
                raise ToolError(UNKNOWN)
            return await self._otherwise.read(name)
        if name in self._pages:
            return self._pages[name]
        try:
            async with asyncio.timeout(self._seconds):
                response = await self._fetch(httpx.URL(name))
                text = await asyncio.to_thread(_main_text, response)
        except TimeoutError:
            raise ToolError("The page took too long.") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, OverflowError):
            raise ToolError("The page could not be fetched.") from None
        if not text.strip():
            raise ToolError("The page has no text.")
        page = Passage(name, "", text[:_CACHED_CHARACTERS])
        self._pages[name] = page
        return page

    async def _fetch(self, url: httpx.URL) -> httpx.Response:
        for _ in range(_REDIRECTS + 1):
            response = await self._get(url)
            if not response.has_redirect_location:
                return response
            url = url.join(response.headers["location"])
        raise ToolError("The page redirects too often.")

    async def _get(self, url: httpx.URL) -> httpx.Response:
        """Make one request, to the very address that was checked: a second lookup might differ."""
        host = url.raw_host.decode()
        site = url.copy_with(host=url.host.rstrip("."))
        if self._block_list.blocks(Passage(str(site), "", "")):
            raise ToolError("That page is blocked.")
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        addresses = [str(place[0]) for *_, place in found]
        if not all(map(self._allows, addresses)):
            raise ToolError("That address is not public.")
        headers = {"Host": url.netloc.decode(), "User-Agent": "SmartSearch"}
        # A proxy would look the name up for itself, so none is used.
        async with (
            httpx.AsyncClient(verify=self._tls, trust_env=False, timeout=None) as client,
            client.stream(
                "GET",
                url.copy_with(host=addresses[0]),
                headers=headers,
                extensions={"sni_hostname": host},
            ) as response,
        ):
            return response if response.has_redirect_location else await self._download(response)

    async def _download(self, response: httpx.Response) -> httpx.Response:
        kind = response.headers.get("content-type", "text/html")
        if not response.is_success:
            raise ToolError(f"The page answered {response.status_code}.")
        if not kind.lower().startswith(_READABLE):
            raise ToolError("The page is not text.")
        content = bytearray()
        async for block in response.aiter_bytes():
            content += block
            if len(content) > self._max_bytes:
                raise ToolError("The page is too large.")
        return httpx.Response(200, headers={"content-type": kind}, content=bytes(content))


def _main_text(response: httpx.Response) -> str:
    import trafilatura  # It is slow to load.

    if "html" not in response.headers["content-type"].lower():
        return response.text
    return trafilatura.extract(response.content, include_comments=False) or ""
