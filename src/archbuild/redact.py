"""Keeps credentials out of everything that is printed or stored."""

import re

_USERINFO = re.compile(r"(?<=://)[^/\s]+@")
_QUERY = re.compile(r"(https?://[^\s?]{1,2000})\?[^\s'\"`)]+")
_CONDA_TOKEN = re.compile(r"(https?://[^\s/]{1,300})/t/[^\s/]+")


def without_credentials(text: str) -> str:
    return _CONDA_TOKEN.sub(r"\1", _QUERY.sub(r"\1", _USERINFO.sub("", text)))
