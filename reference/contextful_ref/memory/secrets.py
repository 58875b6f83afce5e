"""Text that looks like a credential, which memory must never store."""

import re

from contextful_ref.base.errors import Refusal

_URL_SAFE = "[A-Za-z0-9_-]"
_NAMES = "access_key|api_key|apikey|auth|passwd|password|secret|token"
_SHAPES = (
    r"(?<![A-Z0-9])A[KS]IA[A-Z0-9]{16}(?![A-Z0-9])",
    r"-----BEGIN [A-Z0-9 ]{0,64}PRIVATE KEY(?s:.*)",
    rf"(?<!{_URL_SAFE})sk-{_URL_SAFE}{{32,}}",
    rf"(?<!{_URL_SAFE})AIza{_URL_SAFE}{{35}}(?!{_URL_SAFE})",
    rf"(?<!{_URL_SAFE})[sr]k_live_[A-Za-z0-9]{{24,}}",
    rf"(?<!{_URL_SAFE})eyJ{_URL_SAFE}*+\.eyJ{_URL_SAFE}*+\.{_URL_SAFE}+",
    r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{22,}",
    r"xox[bpars]-[A-Za-z0-9-]{10,}",
    r"(?i:bearer) [A-Za-z0-9._~+/-]{20,}",
    rf"\b(?i:{_NAMES})[=:][^\s\"',;&]{{8,}}",
)
_SECRET = re.compile("|".join(_SHAPES))


def holds_secret(text: str) -> bool:
    return _SECRET.search(text) is not None


def redacted(text: str) -> str:
    return _SECRET.sub("[REDACTED:secret]", text)


def refuse_secrets(**fields: str | None) -> None:
    for name, text in fields.items():
        # spec: authority.resist.credential-shaped-value
        if text and holds_secret(text):
            raise Refusal("EnforceCredentialShapedValue", f"`{name}` looks like a credential")
