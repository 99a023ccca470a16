"""Users' text in places where Streamlit reads Markdown."""

import re

# Streamlit rewrites these after Markdown's escapes are gone: icons, emoji, arrows, dashes and bare addresses.
REWRITTEN = re.compile(r":(?=[\w+-]+[:/]|//)|(?<=\S)@|(?i:www)(?=\.)|(?<!\S)[-<>~](?=[->=]+(?!\S))")
WORD_JOINER = "\u2060"


def literal(text: str) -> str:
    """Markdown that shows exactly this text, on one line."""
    text = REWRITTEN.sub(rf"\g<0>{WORD_JOINER}", " ".join(text.split()))
    return re.sub(r"[!-+\-./:-@\[-`{-~]", r"\\\g<0>", text)


def code(text: str) -> str:
    """For addresses and paths, which people copy: a code span needs no invisible marks."""
    text = " ".join(text.split()).replace(":material/", f":{WORD_JOINER}material/")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"
