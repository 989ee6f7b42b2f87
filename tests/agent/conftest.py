import pytest

from dsh.agent.session import PromptSession
from dsh.schema.cancellation import Cancellation
from dsh.schema.context import Context, Session, Settings, Variable
from dsh.schema.registry import Registry


class Shell:
    """As much of a shell as the agent needs: variables, and a record of what the user would see."""

    def __init__(self, environ, max_steps=10, **settings):
        self.variables, self.authors, self.shown, self.events = {}, {}, [], []
        session = Session(Registry(["tests.agent.toys"]), Settings(**settings), {"TOKEN": "hunter2-hunter2", **environ})
        session.events.subscribe(self.events.append)
        self.ctx = Context(session, "/project").replace(bindings=self)
        self.agent = PromptSession(session, self.shown.append, max_steps)
        empty = self.ctx.call(None, "container")
        ctr = self.ctx.call(empty, "with-new-file", {"path": "/w/yay.txt", "contents": "PHP"})
        self.variables["ctr"] = Variable(ctr)

    def names(self):
        return list(self.variables)

    def lookup(self, name):
        return self.variables.get(name)

    def bind(self, name, value, author=None):
        self.variables[name], self.authors[name] = Variable(value), author

    def prompt(self, text="go"):
        return self.agent.prompt(self.ctx, text)

    def texts_in(self, name):
        return self.ctx.call(self.ctx.call(self.variables[name].value, "files"), "contents")

    @property
    def notices(self):
        return [event.text for event in self.events if event.kind == "notice"]


@pytest.fixture
def make_shell(scripted_model):
    return lambda environ=None, **options: Shell({**scripted_model.environment, **(environ or {})}, **options)


@pytest.fixture
def shell(make_shell):
    return make_shell()


@pytest.fixture
def waits(monkeypatch):
    """The pauses between attempts, noted instead of slept."""
    noted = []
    monkeypatch.setattr(Cancellation, "sleep", lambda self, seconds: noted.append(seconds))
    return noted
