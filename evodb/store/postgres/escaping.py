"""Any text in a database whose encoding, such as LATIN1, lacks some characters.

Such a character is stored as `&#945;`, and comes back as itself.
"""

import re
from typing import Any

from psycopg import Connection
from psycopg.types.string import StrBinaryDumper, StrDumperUnknown, TextLoader

_REFERENCE = re.compile(r"&#(\d{1,7});")


def encoded(text: str, encoding: str) -> bytes:
    return text.replace("&#", "&#38;#").encode(encoding, "xmlcharrefreplace")


def use_server_encoding(connection: Connection[Any]) -> None:
    """Call this on a connection that speaks UTF-8. SQL_ASCII stores any bytes, so it needs none."""
    server_encoding = connection.info.parameter_status("server_encoding")
    if server_encoding in ("UTF8", "SQL_ASCII"):
        return
    connection.execute("select set_config('client_encoding', %s, false)", [server_encoding])
    encoding = connection.info.encoding

    class CopyDumper(StrBinaryDumper):
        def dump(self, obj: str) -> bytes:
            return encoded(obj, encoding)

    class ParameterDumper(StrDumperUnknown):
        def dump(self, obj: str) -> bytes:
            return encoded(obj, encoding)

    class Loader(TextLoader):
        def load(self, data: Any) -> str:
            return _REFERENCE.sub(_character, bytes(data).decode(encoding))

    connection.adapters.register_dumper(str, CopyDumper)
    connection.adapters.register_dumper(str, ParameterDumper)
    connection.adapters.register_loader("text", Loader)


def _character(reference: re.Match[str]) -> str:
    code = int(reference[1])
    return chr(code) if code <= 0x10FFFF else reference[0]
