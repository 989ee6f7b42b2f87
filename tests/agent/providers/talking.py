from dsh.agent.messages import Request, Tool, UserMessage
from dsh.schema.cancellation import Cancellation

TOOLS = [Tool("read", "Read a file.", {"type": "object", "properties": {"path": {"type": "string"}}})]
HELLO = (UserMessage("hello"),)


def ask(provider, messages=HELLO, tools=TOOLS, system="Be brief."):
    """The reply, whose text must be what was streamed."""
    shown = []
    reply = provider.complete(Request(system, tools, messages, "talk-1"), shown.append, Cancellation())
    assert "".join(shown) == reply.text
    return reply
