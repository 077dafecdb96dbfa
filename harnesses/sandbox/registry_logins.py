"""Takes the logins out of a package manager's settings. Each function keeps the text valid in its own format.

Comments go too, since people keep old tokens in them. The patterns are compiled on import, before a run's process is
forked, because compiling them takes longer than all else here.
"""

import re
from collections.abc import Collection

# A part of the name of a setting that holds a login.
_WORD = r"(?:_auth|authident|token|passw|passphrase|secret|username|api[_.-]?key|private[_.-]?key|keyfile|client-cert)"
_NAME = rf"[\w.-]*{_WORD}[\w.-]*"
_QUOTED = r'''"""[\s\S]*?"""|\'\'\'[\s\S]*?\'\'\'|"(?:[^"\\\n]|\\.)*"|'[^'\n]*\''''
# A setting on one line, with the indented lines that continue its value.
_SETTING = r"(?im)^([ \t]*)(?:{})(?:[ \t=]|:[ \t]).*\n?(?:\1[ \t]+[^\s=]+[ \t]*$\n?)*"

# A pattern, and what takes the place of each match.
Edit = tuple[re.Pattern[str], str]


def _edits(*pairs: tuple[str, str]) -> list[Edit]:
    return [(re.compile(pattern), replacement) for pattern, replacement in pairs]


# The `git` of `ssh://git@host` is no secret, and stays.
_URLS = _edits((r"""(?<!ssh)(\\?://)[^\s/"'<>]*@""", r"\1"))
_INI = _edits(
    (r"(?m)^[ \t]*[#;].*\n?", ""),
    (_SETTING.format(rf"""[^\s=]*?(?:{_WORD}[\w.-]*|(?<![\w-])(?:key|otp))["']?"""), ""),
)
_TOML = _edits(
    (rf"({_QUOTED})|#.*", r"\1"),
    (rf"(?im)^[ \t]*(?:{_NAME}|\w+_KEY)[ \t]*=[ \t]*(?:{_QUOTED})[ \t]*$\n?", ""),
    (rf"""(?i)({_WORD}[\w.-]*["']?[ \t]*=[ \t]*)(?:{_QUOTED})""", r'\1""'),
)
_MISE = _edits((r"(?m)^[ \t]*\[\[?env\b.*\n?(?:(?![ \t]*\[).*\n?)*", ""))
_YAML = _edits(
    (rf"(?m)({_QUOTED})|(?:^|[ \t])#.*", r"\1"),
    (rf"""(?im)^([ \t]*)(["']?{_NAME}["']?:).*(?:\n\1[ \t]+\S.*)*""", r'\1\2 ""'),
    (rf"""(?i)([{{,][ \t]*["']?{_NAME}["']?:[ \t]*)(?:{_QUOTED}|[^,}}\n]*)""", r'\1""'),
)
_XML = _edits((r"(?s)<!--.*?-->", ""), (rf"(?is)<(servers|{_NAME}|[\w.-]*\.key)(?:\s[^>]*)?(?<!/)>.*?</\1\s*>", ""))
_GRADLE_SCRIPT = _edits(
    (rf"({_QUOTED})|//.*|/\*[\s\S]*?\*/", r"\1"), (rf"(?i)({_WORD}[\w.-]*[ \t]*[=(:]?[ \t]*)(?:{_QUOTED})", r'\1""')
)
_CREDENTIALS_BLOCK = re.compile(rf"\bcredentials\b[^{{}}\n]*\{{(?:{_QUOTED}|[^}}])*+\}}")
_PROPERTY = re.compile(r"(?m)^[ \t]*([^\s#!=:]+)[ \t]*[=:]?[ \t]*((?:\\\r?\n|.)*)")
_PLAIN_VALUE = re.compile(r"true|false|\d{1,5}|(https?|file)\\?://\S+")
_LOGIN_PROPERTY = re.compile(rf"(?i)({_WORD}[\w.-]*|user|key)=")
_PROXIES = _edits(
    (r"(?s)<proxies>.*?</proxies>", ""),
    (_SETTING.format(r"systemProp\.\w+\.(?:non)?proxy\w*|(?:http\.|https?[_-]?)?proxy"), ""),
)


def from_ini(text: str) -> str:
    """For pip, npm, Yarn 1 and Go, which have one setting on each line."""
    return _edited(text, _URLS + _INI)


def from_toml(text: str) -> str:
    return _edited(text, _URLS + _TOML)


def from_mise(text: str) -> str:
    """Also removes the table of variables, which has nothing to do with choosing a version."""
    return _edited(from_toml(text), _MISE)


def from_yaml(text: str) -> str:
    return _edited(text, _URLS + _YAML)


def from_xml(text: str) -> str:
    """For Maven, which keeps logins in `servers`, and sometimes in a proxy or in a profile's properties."""
    return _edited(text, _XML + _URLS)


def from_properties(text: str) -> str:
    """For Gradle. Projects choose the names of their logins, so only values that are known to be harmless stay.

    The others become empty, since a build script fails on a property that is missing.
    """
    kept = []
    for name, value in _PROPERTY.findall(_edited(text, _URLS)):
        is_option = name.startswith(("org.gradle.", "systemProp.", "android.", "kotlin."))
        is_harmless = (is_option or _PLAIN_VALUE.fullmatch(value.strip())) and not _LOGIN_PROPERTY.search(
            f"{name}={value}"
        )
        kept.append(f"{name}={value if is_harmless else ''}\n")
    return "".join(kept)


def from_gradle_script(text: str) -> str:
    return _CREDENTIALS_BLOCK.sub(lambda block: re.sub(_QUOTED, '""', block[0]), _edited(text, _URLS + _GRADLE_SCRIPT))


def without_proxies(text: str) -> str:
    """Removes the settings that name an HTTP proxy, in any of these formats."""
    return _edited(text, _PROXIES)


def netrc_for(text: str, hosts: Collection[str]) -> str:
    """Returns the entries of a .netrc file that are for these hosts."""
    entries = re.split(r"(?<!\S)(?=(?:machine|default|macdef)\s)", re.sub(r"(?m)^[ \t]*#.*", "", text))
    wanted = (
        entry for entry in entries if (found := re.match(r"machine\s+(\S+)", entry)) and found[1].lower() in hosts
    )
    return "".join(f"{entry.strip()}\n" for entry in wanted)


def _edited(text: str, edits: list[Edit]) -> str:
    for pattern, replacement in edits:
        text = pattern.sub(replacement, text)
    return text
