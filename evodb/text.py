"""Users' text, on its way into a database."""

MESSAGE_LENGTH = 4000


def storable(text: str) -> str:
    """Text of bounded length that both databases accept."""
    if len(text) > MESSAGE_LENGTH:
        half = MESSAGE_LENGTH // 2
        text = f"{text[:half]}\n[...]\n{text[-half:]}"
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()
