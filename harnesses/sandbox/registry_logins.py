"""Takes the logins out of a package manager's settings. Each function keeps the text valid in its own format.

Comments go too, since people keep old tokens in them.
"""

import re
from collections.abc import Collection

# A part of the name of a setting that holds a login.
_WORD = r"(?:_auth|authident|token|passw|passphrase|secret|username|api[_.-]?key|private[_.-]?key|keyfile|client-cert)"
_NAME = rf"[\w.-]*{_WORD}[\w.-]*"
_QUOTED = r'''"""[\s\S]*?"""|\'\'\'[\s\S]*?\'\'\'|"(?:[^"\\\n]|\\.)*"|'[^'\n]*\''''
# A setting on one line, with the indented lines that continue its value.
_SETTING = r"(?im)^([ \t]*)(?:{})(?:[ \t=]|:[ \t]).*\n?(?:\1[ \t]+[^\s=]+[ \t]*$\n?)*"
_PROXY = r"(?:systemProp\.\w+\.(?:non)?proxy\w*|(?:http\.|https?[_-]?)?proxy)"


def from_urls(text: str) -> str:
    """Removes the user and password from each URL. The `git` of `ssh://git@host` is no secret, and stays."""
    return re.sub(r"""(?<!ssh)(\\?://)[^\s/"'<>]*@""", r"\1", text)


def from_ini(text: str) -> str:
    """For pip, npm, Yarn 1 and Go, which have one setting on each line."""
    text = re.sub(r"(?m)^[ \t]*[#;].*\n?", "", from_urls(text))
    return re.sub(_SETTING.format(rf"""[^\s=]*?(?:{_NAME}|(?<![\w-])(?:key|otp))["']?"""), "", text)


def from_toml(text: str) -> str:
    text = re.sub(rf"({_QUOTED})|#.*", r"\1", from_urls(text))
    # The variables that Cargo and mise set for programs often hold keys.
    text = re.sub(rf"(?m)^[ \t]*(?:{_NAME}|\w+_KEY)[ \t]*=[ \t]*(?:{_QUOTED})[ \t]*$\n?", "", text, flags=re.IGNORECASE)
    return re.sub(rf"""(?i)(\b{_NAME}["']?[ \t]*=[ \t]*)(?:{_QUOTED})""", r'\1""', text)


def from_mise(text: str) -> str:
    """Also removes the table of variables, which has nothing to do with choosing a version."""
    return re.sub(r"(?m)^[ \t]*\[\[?env\b.*\n?(?:(?![ \t]*\[).*\n?)*", "", from_toml(text))


def from_yaml(text: str) -> str:
    text = re.sub(rf"(?m)({_QUOTED})|(?:^|[ \t])#.*", r"\1", from_urls(text))
    text = re.sub(rf"""(?im)^([ \t]*)(["']?{_NAME}["']?:).*(?:\n\1[ \t]+\S.*)*""", r'\1\2 ""', text)
    return re.sub(rf"""(?i)([{{,][ \t]*["']?{_NAME}["']?:[ \t]*)(?:{_QUOTED}|[^,}}\n]*)""", r'\1""', text)


def from_xml(text: str) -> str:
    """For Maven, which keeps logins in `servers`, and sometimes in a proxy or in a profile's properties."""
    text = re.sub(r"(?s)<!--.*?-->", "", text)
    return from_urls(re.sub(rf"(?is)<(servers|{_NAME}|[\w.-]*\.key)(?:\s[^>]*)?(?<!/)>.*?</\1\s*>", "", text))


def from_properties(text: str) -> str:
    """For Gradle. Projects choose the names of their logins, so only values that are known to be harmless stay.

    The others become empty, since a build script fails on a property that is missing.
    """
    kept = []
    for line in re.sub(r"\\\r?\n[ \t]*", "", from_urls(text)).splitlines():
        if setting := re.match(r"\s*([^\s#!=:]+)\s*[=:]?\s*(.*)", line):
            name, value = setting.groups()
            is_option = name.startswith(("org.gradle.", "systemProp.", "android.", "kotlin."))
            is_plain = re.fullmatch(r"true|false|\d{1,5}|(https?|file)\\?://\S+", value.strip())
            is_login = re.search(rf"(?i){_WORD}|user$|key$", name) or re.search(rf"(?i){_NAME}=", value)
            kept.append(f"{name}={value if (is_option or is_plain) and not is_login else ''}\n")
    return "".join(kept)


def from_gradle_script(text: str) -> str:
    text = re.sub(rf"({_QUOTED})|//.*|/\*[\s\S]*?\*/", r"\1", from_urls(text))
    block = rf"\bcredentials\b[^{{}}\n]*\{{(?:{_QUOTED}|[^}}])*+\}}"
    text = re.sub(block, lambda found: re.sub(_QUOTED, '""', found[0]), text)
    return re.sub(rf"(?i)(\b{_NAME}[ \t]*[=(:]?[ \t]*)(?:{_QUOTED})", r'\1""', text)


def without_proxies(text: str) -> str:
    """Removes the settings that name an HTTP proxy, in any of these formats."""
    return re.sub(_SETTING.format(_PROXY), "", re.sub(r"(?s)<proxies>.*?</proxies>", "", text))


def netrc_for(text: str, hosts: Collection[str]) -> str:
    """Returns the entries of a .netrc file that are for these hosts."""
    entries = re.split(r"(?<!\S)(?=(?:machine|default|macdef)\s)", re.sub(r"(?m)^[ \t]*#.*", "", text))
    wanted = (
        entry for entry in entries if (found := re.match(r"machine\s+(\S+)", entry)) and found[1].lower() in hosts
    )
    return "".join(f"{entry.strip()}\n" for entry in wanted)
