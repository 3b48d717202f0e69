"""Options as environment variables spell them."""

ON = ("1", "true", "yes", "on")


def is_on(value: str | None) -> bool:
    return str(value).lower() in ON


def variable_for(tool: str, option: str) -> str:
    return f"{tool}_{option}".upper().replace("-", "_")
