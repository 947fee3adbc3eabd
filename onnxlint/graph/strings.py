"""Names as they come out of protobuf."""


def decoded(value: str | bytes) -> str:
    """Protobuf hands over bytes where a name is not valid UTF-8."""
    return value if isinstance(value, str) else value.decode("utf-8", "backslashreplace")


def domain_name(value: str | bytes) -> str:
    """The default domain has two spellings; this gives the empty one."""
    return "" if value == "ai.onnx" else decoded(value)
