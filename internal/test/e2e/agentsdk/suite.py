"""Drives errand through the Python Agent SDK: python suite.py SCENARIO ERRAND.

The model script of each scenario is in ../agentsdk_test.go.
"""

import asyncio
import io
import logging
import re
import sys
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from claude_agent_sdk import (
    AgentDefinition,
    AssistantMessage,
    ClaudeAgentOptions,
    ClaudeSDKClient,
    HookContext,
    HookInput,
    HookJSONOutput,
    HookMatcher,
    Message,
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
    ResultMessage,
    StreamEvent,
    SystemMessage,
    ToolPermissionContext,
    create_sdk_mcp_server,
    query,
    tool,
)

SCENARIO, ERRAND = sys.argv[1:]
Fields = dict[str, Any]


def build_options(**overrides: Any) -> ClaudeAgentOptions:
    return ClaudeAgentOptions(cli_path=ERRAND, **overrides)


async def run_query(prompt: str | AsyncIterable[Fields], received: list[Message] | None = None, **overrides: Any) -> list[Message]:
    """Appends every message to received, which the caller can inspect if the query raises."""
    received = [] if received is None else received
    async for message in query(prompt=prompt, options=build_options(**overrides)):
        received.append(message)
    return received


async def run_turn(client: ClaudeSDKClient, prompt: str) -> list[Message]:
    await client.query(prompt)
    received = [message async for message in client.receive_response()]
    assert isinstance(received[0], SystemMessage) and received[0].subtype == "init", received[0]
    return received


def get_result(received: list[Message]) -> ResultMessage:
    assert isinstance(received[-1], ResultMessage), received[-1]
    return received[-1]


def get_answer(received: list[Message]) -> str | None:
    assert get_result(received).subtype == "success" and not get_result(received).is_error, received[-1]
    return get_result(received).result


@contextmanager
def raises(pattern: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        assert re.search(pattern, str(error)), error
    else:
        raise AssertionError(f"expected an exception matching {pattern}")


async def test_single_query() -> None:
    warnings = io.StringIO()
    logging.basicConfig(stream=warnings)
    received = await run_query(
        "what is in a.txt?",
        system_prompt="You are terse.",
        tools=["Read", "Grep", "TodoWrite"],
        allowed_tools=["Read", "NotebookEdit"],
        disallowed_tools=["Grep"],
        setting_sources=[],
        max_turns=5,
        effort="low",
    )
    message_types = [type(m).__name__.removesuffix("Message") for m in received if not isinstance(m, SystemMessage)]
    assert message_types == ["Assistant", "Assistant", "User", "Assistant", "Result"], message_types
    assert isinstance(received[0], SystemMessage) and received[0].data["tools"] == ["Read"], received[0]
    assert get_answer(received) == "a greeting"
    assert get_result(received).total_cost_usd
    assert not warnings.getvalue(), warnings.getvalue()


async def test_other_provider() -> None:
    assert get_answer(await run_query("hi", model="google/gemini-4-neon")) == "from elsewhere"


async def test_multiple_turns() -> None:
    async with ClaudeSDKClient(build_options()) as client:
        first = await run_turn(client, "first")
        second = await run_turn(client, "second")
    assert (get_answer(first), get_answer(second)) == ("one", "two")
    assert get_result(first).session_id == get_result(second).session_id


async def test_queued_permission_prompts() -> None:
    # The first turn blocks on its permission prompt until the second prompt is sent, which queues it.
    sent = asyncio.Event()

    async def generate_prompts() -> AsyncIterator[Fields]:
        for text in "first", "second":
            yield {"type": "user", "message": {"role": "user", "content": text}}
        sent.set()

    async def allow(name: str, args: Fields, context: ToolPermissionContext) -> PermissionResult:
        await sent.wait()
        return PermissionResultAllow()

    assert get_answer(await run_query(generate_prompts(), can_use_tool=allow)) == "two"
    assert Path("late.txt").exists()


async def test_allow_and_deny() -> None:
    async def decide_permission(name: str, args: Fields, context: ToolPermissionContext) -> PermissionResult:
        if name == "Write" and args["file_path"] == "yes.txt":
            return PermissionResultAllow(updated_input=args | {"content": "from the host"})
        return PermissionResultDeny(message="not that one")

    received = await run_query("write both", can_use_tool=decide_permission)
    assert Path("yes.txt").read_text() == "from the host"
    assert not Path("no.txt").exists()
    assert [d["tool_input"]["file_path"] for d in get_result(received).permission_denials or []] == ["no.txt"]


async def test_always_allow() -> None:
    prompted: list[str] = []

    async def allow_always(name: str, args: Fields, context: ToolPermissionContext) -> PermissionResult:
        prompted.append(name)
        return PermissionResultAllow(updated_permissions=context.suggestions)

    await run_query("twice", can_use_tool=allow_always)
    assert prompted == ["Bash"] and Path("x").exists()


async def test_hooks() -> None:
    responses: list[object] = []

    async def hook(event: HookInput, call_id: str | None, context: HookContext) -> HookJSONOutput:
        if event["hook_event_name"] == "UserPromptSubmit":
            return {"hookSpecificOutput": {"hookEventName": "UserPromptSubmit", "additionalContext": "the ticket is T-7"}}
        if event["hook_event_name"] == "PostToolUse":
            responses.append(event["tool_response"])
            return {}
        if "forbidden" in str(event):
            return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": "the hook says no"}}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": {"command": "echo rewritten"}}}

    match_all = [HookMatcher(hooks=[hook])]
    await run_query("go", hooks={"UserPromptSubmit": match_all, "PreToolUse": [HookMatcher(matcher="Bash", hooks=[hook])], "PostToolUse": match_all})
    assert len(responses) == 1 and "rewritten" in str(responses[0]), responses


async def test_failing_blocking_hook() -> None:
    async def raise_error(event: HookInput, call_id: str | None, context: HookContext) -> HookJSONOutput:
        raise RuntimeError("hook failure")

    with raises("blocked the prompt.*hook failure"):
        await run_query("go", hooks={"UserPromptSubmit": [HookMatcher(hooks=[raise_error], on_failure="block")]})


async def test_mcp_tool() -> None:
    @tool("add", "Adds two numbers", {"a": int, "b": int})
    async def add(args: Fields) -> Fields:
        return {"content": [{"type": "text", "text": f"sum: {args['a'] + args['b']}"}]}

    servers = {"calc": create_sdk_mcp_server("calc", tools=[add])}
    async with ClaudeSDKClient(build_options(mcp_servers=servers, tools=[], allowed_tools=["mcp__calc__add"])) as client:
        statuses = (await client.get_mcp_status())["mcpServers"]
        assert [(s["name"], s["status"]) for s in statuses] == [("calc", "connected")]
        assert get_answer(await run_turn(client, "add")) == "42"


async def test_large_result() -> None:
    @tool("dump", "Says a lot", {})
    async def dump(args: Fields) -> Fields:
        return {"content": [{"type": "text", "text": "x" * 2_000_000 + "THE END"}]}

    async def ignore_event(event: HookInput, call_id: str | None, context: HookContext) -> HookJSONOutput:
        return {}

    # The hook's request is the longest line, and this SDK raises at 1 MiB.
    received = await run_query(
        "dump",
        mcp_servers={"big": create_sdk_mcp_server("big", tools=[dump])},
        allowed_tools=["mcp__big", "Bash"],
        hooks={"PostToolUse": [HookMatcher(hooks=[ignore_event])]},
    )
    assert get_answer(received) == "read both"


async def test_partial_messages() -> None:
    received = await run_query("talk", include_partial_messages=True)
    events = [m.event for m in received if isinstance(m, StreamEvent)]
    deltas = [e["delta"]["text"] for e in events if e["type"] == "content_block_delta"]
    assert len(deltas) > 1 and "".join(deltas) == get_answer(received)
    assert (events[0]["type"], events[-1]["type"]) == ("message_start", "message_stop")


async def test_interrupt() -> None:
    async with ClaudeSDKClient(build_options()) as client:
        pending = asyncio.create_task(run_turn(client, "take your time"))
        while not Path("started").exists():
            await asyncio.sleep(0.005)
        await client.interrupt()
        assert get_result(await pending).is_error
        assert get_answer(await run_turn(client, "go on")) == "back again"


async def test_interrupt_permission_prompt() -> None:
    prompted = asyncio.Event()
    canceled = asyncio.Event()

    async def block_until_canceled(name: str, args: Fields, context: ToolPermissionContext) -> PermissionResult:
        prompted.set()
        try:
            return await asyncio.Future[PermissionResult]()
        finally:
            canceled.set()

    async with ClaudeSDKClient(build_options(can_use_tool=block_until_canceled)) as client:
        pending = asyncio.create_task(run_turn(client, "write"))
        await prompted.wait()
        await client.interrupt()
        await canceled.wait()
        assert get_result(await pending).is_error
    assert not Path("never.txt").exists()


async def test_mode_and_model() -> None:
    async with ClaudeSDKClient(build_options(permission_mode="plan")) as client:
        await client.set_permission_mode("acceptEdits")
        await client.set_model("opus")
        with raises("does not support"):
            await client.rewind_files(str(uuid.uuid4()))
        received = await run_turn(client, "write")
    assert ["opus" in m.model for m in received if isinstance(m, AssistantMessage)] == [True, True]
    assert Path("free.txt").exists()


async def test_resume_and_fork() -> None:
    session = get_result(await run_query("the word is heron")).session_id
    fork = await run_query("in the fork", resume=session, fork_session=True)
    resumed = await run_query("in the original", resume=session)
    assert (get_answer(fork), get_answer(resumed)) == ("forked", "resumed")
    assert get_result(fork).session_id != session == get_result(resumed).session_id


async def test_structured_output() -> None:
    schema = {"type": "object", "properties": {"risk": {"type": "integer"}}, "required": ["risk"]}
    received = await run_query("rate it", output_format={"type": "json_schema", "schema": schema})
    assert get_result(received).structured_output == {"risk": 3}


async def test_subagent() -> None:
    received = await run_query("delegate", agents={"counter": AgentDefinition("Counts", "You count.", tools=["Glob"], model="inherit")})
    assert any(isinstance(m, AssistantMessage) and m.parent_tool_use_id for m in received)
    assert get_answer(received) == "one file"


async def test_error_result() -> None:
    received: list[Message] = []
    with raises("unavailable"):
        await run_query("go", received)
    assert get_result(received).is_error and get_result(received).subtype == "error_during_execution"


async def test_turn_limit() -> None:
    received: list[Message] = []
    with raises("error result"):
        await run_query("go", received, max_turns=1)
    assert get_result(received).subtype == "error_max_turns"


async def test_startup_failure() -> None:
    with raises("no such session"):
        await run_query("go", resume=str(uuid.uuid4()))
    with raises("does not support"):
        await run_query("go", plugins=[{"type": "local", "path": "."}])
    with raises("broken"):
        await run_query("go", mcp_servers={"broken": {"command": "false"}})


asyncio.run(globals()[f"test_{SCENARIO}"]())
print("passed")
