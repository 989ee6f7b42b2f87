"""Short ways to script a model and read what it was sent."""

ALPINE = "container | from alpine"


def step(function, **args):
    return {"function": function, "args": {name.replace("_", "-"): value for name, value in args.items()}}


def sh(command):
    return step("with-exec", args=["sh", "-c", command])


def user_messages(model):
    return [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "user"]


def assert_each_request_extends_the_last(model):
    for earlier, later in zip(model.requests, model.requests[1:], strict=False):
        assert later["tools"] == earlier["tools"]
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
