import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.jaeger import running_jaeger
from tests.support.loopback import Response, loopback_server
from tests.support.scripted_model import chunk, event_stream

ALPINE = "container | from alpine"
SHOW_PARENT = f"{ALPINE} | with-exec sh -c 'echo $TRACEPARENT' | stdout"
CALLER = "00f067aa0ba902b7"


@pytest.fixture(scope="module")
def jaeger(tmp_path_factory):
    with running_jaeger(tmp_path_factory.mktemp("jaeger")) as running:
        yield running


def new_parent():
    trace_id = os.urandom(16).hex()
    return trace_id, {"TRACEPARENT": f"00-{trace_id}-{CALLER}-01"}


def test_jaeger_gets_steps_model_calls_and_tool_calls_under_the_callers_span(dsh, jaeger, scripted_model):
    assert set(jaeger.listening_addresses()) == {"127.0.0.1"}
    trace_id, env = new_parent()
    env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": jaeger.otlp.url, "S": "a-secret-value", **scripted_model.environment}
    usage = {"choices": [], "usage": {"prompt_tokens": 120, "completion_tokens": 7}}
    scripted_model.call("run", chain=["nothing"]).respond(event_stream(chunk(content="Private."), chunk("stop"), usage))
    script = f"{SHOW_PARENT}\n{ALPINE} | with-secret-variable S env://S | with-exec sh -c 'echo is $S' | sync\n> go"
    result = dsh.run(script, "-q", env=env)
    assert (result.status, result.stderr) == (0, "")

    spans = sorted(jaeger.spans(trace_id, 8), key=lambda span: span["startTime"])
    root, _, shown, secret, agent, _, tool, answer = spans
    assert {span["service"] for span in spans} == {"dsh"}
    assert (root["operationName"], root["parent"]) == ("dsh -c", CALLER)
    assert [span["parent"] for span in (shown, agent, tool)] == [root["spanID"], root["spanID"], agent["spanID"]]
    assert result.stdout.startswith(f"00-{trace_id}-{shown['spanID']}-01\n")
    assert scripted_model.headers[-1]["traceparent"] == f"00-{trace_id}-{answer['spanID']}-01"
    names = [span["operationName"] for span in (agent, tool, answer)]
    assert names == ["invoke_agent dsh", "execute_tool run", "chat scripted"]
    assert answer["tags"]["gen_ai.usage.input_tokens"] == "120" and answer["tags"]["gen_ai.provider.name"] == "openai"
    assert tool["tags"]["error"] is True and tool["tags"]["gen_ai.tool.call.id"] == "call_1"
    assert jaeger.logs[secret["spanID"]] == "is ***\n"
    sent = b"".join(request.body for request in jaeger.otlp.requests)
    assert b"a-secret-value" not in sent and b"Private." not in sent

    scripted_model.say("Shared.")
    dsh.output("> again", env=env | {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"})
    assert "Shared." in jaeger.logs.values()


def test_traceparent_is_passed_on_without_an_exporter_and_is_no_part_of_the_key(dsh):
    (_, first), (_, second) = new_parent(), new_parent()
    assert dsh.output(SHOW_PARENT, env=first) == dsh.output(SHOW_PARENT, env=second) == f"{first['TRACEPARENT']}\n"
    assert dsh.output(SHOW_PARENT, "--no-cache", env={"TRACEPARENT": "00-x\r\nEvil: 1"}) == "\n"
    own = SHOW_PARENT.replace("with-exec", "with-env-variable TRACEPARENT mine | with-exec")
    assert dsh.output(own, env=first) == "mine\n"


@pytest.mark.parametrize("name", [".env", ".denv"])
def test_only_a_trusted_file_turns_it_on(dsh, name):
    with loopback_server(lambda request: Response()) as collector:
        dsh.write(name, f"OTEL_EXPORTER_OTLP_ENDPOINT={collector.url}\n")
        dsh.output("host | directory . | entries")
        dsh.output("host | directory . | entries", "--trust", env={"OTEL_SDK_DISABLED": "true"})
        assert collector.requests == []
        assert f"sets OTEL_EXPORTER_OTLP_ENDPOINT to {collector.url}" in dsh("allow").stdout
        dsh.output("host | directory . | entries")
        assert [request.path for request in collector.requests] == ["/v1/traces"]


def test_grpc(dsh):
    import grpc
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

    names = []

    class Collector(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            names.extend(span.name for span in request.resource_spans[0].scope_spans[0].spans)
            return trace_service_pb2.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Collector(), server)
    address = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        env = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": address, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
        assert dsh.run(f"{ALPINE} | with-exec echo hi | stdout", "-q", env=env) == ("hi\n", "", 0)
    finally:
        server.stop(0).wait()
    assert names == ["from alpine", "with-exec echo hi", "dsh -c"]


def test_a_collector_that_is_away_or_a_bad_setting_costs_one_line(dsh):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        away = dsh.run("file a b | export a", "-q", env=env)
        bad = dsh.run("file a b | export a", "-q", env=env | {"OTEL_EXPORTER_OTLP_PROTOCOL": "pigeon"})
    assert (away.status, away.stderr.count("\n"), bad.status, bad.stderr.count("\n")) == (0, 1, 0, 1)
    assert "OTLP export may be incomplete" in away.stderr and "http/protobuf or grpc" in bad.stderr
