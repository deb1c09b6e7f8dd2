// Drives errand through the TypeScript Agent SDK: node suite.mts SCENARIO ERRAND.
// The model script of each scenario is in ../agentsdk_test.go.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { createSdkMcpServer, query, tool } from "@anthropic-ai/claude-agent-sdk";
import type { Options, Query, SDKMessage, SDKResultMessage, SDKUserMessage } from "@anthropic-ai/claude-agent-sdk";
import { z } from "zod";

const [scenario, errand] = process.argv.slice(2);

function startQuery(prompt: string | AsyncIterable<SDKUserMessage>, options: Options = {}): Query {
  return query({ prompt, options: { pathToClaudeCodeExecutable: errand, ...options } });
}

/** Appends every message to received, which the caller can inspect if the query throws. */
async function collectMessages(messages: Query, received: SDKMessage[] = []): Promise<SDKMessage[]> {
  for await (const message of messages) received.push(message);
  return received;
}

function createUserMessage(content: string): SDKUserMessage {
  return { type: "user", message: { role: "user", content }, parent_tool_use_id: null, uuid: randomUUID() };
}

function getResult(messages: SDKMessage[]): SDKResultMessage {
  const last = messages.at(-1);
  assert(last?.type === "result", JSON.stringify(last));
  return last;
}

function getAnswer(messages: SDKMessage[]): string {
  const last = getResult(messages);
  assert(last.subtype === "success" && !last.is_error, JSON.stringify(last));
  return last.result;
}

/** A session that accepts one prompt at a time. */
class Chat {
  private readonly input = new PassThrough({ objectMode: true });
  readonly query: Query;

  constructor(options: Options = {}) {
    this.query = startQuery(this.input, options);
  }

  async runTurn(message: SDKUserMessage): Promise<SDKMessage[]> {
    this.input.write(message);
    const received: SDKMessage[] = [];
    while (received.at(-1)?.type !== "result") {
      const next = await this.query.next();
      assert(!next.done);
      received.push(next.value);
    }
    assert(received[0].type === "system" && received[0].subtype === "init");
    return received;
  }

  /** Throws unless errand exits with zero. */
  async end(): Promise<void> {
    this.input.end();
    assert.deepEqual(await collectMessages(this.query), []);
  }
}

const scenarios: Record<string, () => Promise<void>> = {
  async single_query() {
    const received = await collectMessages(startQuery("what is in a.txt?", {
      systemPrompt: "You are terse.", tools: ["Read", "Grep", "TodoWrite"], allowedTools: ["Read", "NotebookEdit"],
      settings: { permissions: { deny: ["Grep"] } }, settingsDelivery: "initialize", settingSources: [], maxTurns: 5, effort: "low",
    }));
    assert.deepEqual(received.map((m) => m.type).filter((type) => type !== "system"), ["assistant", "assistant", "user", "assistant", "result"]);
    assert(received[0].type === "system" && received[0].subtype === "init");
    assert.deepEqual(received[0].tools, ["Read"]);
    assert.equal(getAnswer(received), "a greeting");
    assert(getResult(received).total_cost_usd > 0);
  },

  async other_provider() {
    const received = await collectMessages(startQuery("hi", { model: "google/gemini-4-neon" }));
    assert.equal(getAnswer(received), "from elsewhere");
  },

  async multiple_turns() {
    const chat = new Chat({ extraArgs: { "replay-user-messages": null } });
    const first = await chat.runTurn(createUserMessage("first"));
    const prompt = createUserMessage("second");
    const second = await chat.runTurn(prompt);
    assert.deepEqual([getAnswer(first), getAnswer(second)], ["one", "two"]);
    assert.equal(getResult(first).session_id, getResult(second).session_id);
    assert.equal(getResult(second).user_message_uuid, prompt.uuid);
    assert(second.some((m) => m.type === "user" && m.uuid === prompt.uuid));
    assert(getResult(second).total_cost_usd > getResult(first).total_cost_usd);
    await chat.end();
  },

  async queued_permission_prompts() {
    // The first turn blocks on its permission prompt until the second prompt is sent, which queues it.
    const sent = Promise.withResolvers<void>();
    async function* generatePrompts() {
      yield* [createUserMessage("first"), createUserMessage("second")];
      sent.resolve();
    }
    const received = await collectMessages(startQuery(generatePrompts(), { canUseTool: () => sent.promise.then(() => ({ behavior: "allow" })) }));
    assert.equal(getAnswer(received), "two");
    assert(existsSync("late.txt"));
  },

  async allow_and_deny() {
    const received = await collectMessages(startQuery("write both", {
      canUseTool: async (name, input) =>
        name === "Write" && input.file_path === "yes.txt"
          ? { behavior: "allow", updatedInput: { ...input, content: "from the host" } }
          : { behavior: "deny", message: "not that one" },
    }));
    assert.equal(readFileSync("yes.txt", "utf8"), "from the host");
    assert(!existsSync("no.txt"));
    assert.deepEqual(getResult(received).permission_denials.map((d) => d.tool_input.file_path), ["no.txt"]);
  },

  async always_allow() {
    let promptCount = 0;
    await collectMessages(startQuery("twice", {
      canUseTool: async (_name, _input, { suggestions }) => {
        promptCount++;
        return { behavior: "allow", updatedPermissions: suggestions };
      },
    }));
    assert.equal(promptCount, 1);
    assert(existsSync("x"));
  },

  async hooks() {
    const responses: unknown[] = [];
    await collectMessages(startQuery("go", {
      hooks: {
        UserPromptSubmit: [{ hooks: [async () => ({ hookSpecificOutput: { hookEventName: "UserPromptSubmit", additionalContext: "the ticket is T-7" } })] }],
        PreToolUse: [{
          matcher: "Bash",
          hooks: [async (input) => ({
            hookSpecificOutput: JSON.stringify(input).includes("forbidden")
              ? { hookEventName: "PreToolUse", permissionDecision: "deny", permissionDecisionReason: "the hook says no" }
              : { hookEventName: "PreToolUse", permissionDecision: "allow", updatedInput: { command: "echo rewritten" } },
          })],
        }],
        PostToolUse: [{
          hooks: [async (input) => {
            if (input.hook_event_name === "PostToolUse") responses.push(input.tool_response);
            return {};
          }],
        }],
      },
    }));
    assert.equal(responses.length, 1);
    assert.match(JSON.stringify(responses[0]), /rewritten/);
  },

  async failing_blocking_hook() {
    const throwError = async () => Promise.reject(new Error("hook failure"));
    await assert.rejects(collectMessages(startQuery("go", { hooks: { UserPromptSubmit: [{ onFailure: "block", hooks: [throwError] }] } })), /blocked the prompt.*hook failure/);
  },

  async mcp_tool() {
    const add = tool("add", "Adds two numbers", { a: z.number(), b: z.number() }, async ({ a, b }) => ({ content: [{ type: "text", text: `sum: ${a + b}` }] }));
    const chat = new Chat({ mcpServers: { calc: createSdkMcpServer({ name: "calc", tools: [add] }) }, tools: [], allowedTools: ["mcp__calc__add"] });
    assert.deepEqual(await chat.query.mcpServerStatus(), [{ name: "calc", status: "connected", tools: [{ name: "add" }] }]);
    assert.equal(getAnswer(await chat.runTurn(createUserMessage("add"))), "42");
    await chat.end();
  },

  async large_result() {
    const dump = tool("dump", "Says a lot", {}, async () => ({ content: [{ type: "text", text: "x".repeat(2_000_000) + "THE END" }] }));
    const received = await collectMessages(startQuery("dump", { mcpServers: { big: createSdkMcpServer({ name: "big", tools: [dump] }) }, allowedTools: ["mcp__big", "Bash"] }));
    assert.equal(getAnswer(received), "read both");
  },

  async partial_messages() {
    const received = await collectMessages(startQuery("talk", { includePartialMessages: true }));
    const events = received.flatMap((m) => (m.type === "stream_event" ? [m.event] : []));
    const deltas = events.flatMap((e) => (e.type === "content_block_delta" && e.delta.type === "text_delta" ? [e.delta.text] : []));
    assert(deltas.length > 1);
    assert.equal(deltas.join(""), getAnswer(received));
    assert.deepEqual([events[0].type, events.at(-1)?.type], ["message_start", "message_stop"]);
  },

  async interrupt() {
    const chat = new Chat();
    const pending = chat.runTurn(createUserMessage("take your time"));
    while (!existsSync("started")) await sleep(5);
    await chat.query.interrupt();
    const stopped = getResult(await pending);
    assert.deepEqual([stopped.is_error, stopped.terminal_reason], [true, "aborted_streaming"]);
    assert.equal(getAnswer(await chat.runTurn(createUserMessage("go on"))), "back again");
    await chat.end();
  },

  async interrupt_permission_prompt() {
    let canceled = false;
    const chat: Chat = new Chat({
      canUseTool: async (_name, _input, { signal }) => {
        const aborted = new Promise((resolve) => signal.addEventListener("abort", resolve));
        await chat.query.interrupt();
        await aborted;
        canceled = true;
        return { behavior: "allow" };
      },
    });
    assert(getResult(await chat.runTurn(createUserMessage("write"))).is_error);
    while (!canceled) await sleep(5);
    await assert.rejects(chat.end(), /interrupted by the host/);
    assert(!existsSync("never.txt"));
  },

  async mode_and_model() {
    const chat = new Chat({ permissionMode: "plan" });
    assert((await chat.query.supportedAgents()).some((agent) => agent.name === "explore"));
    await chat.query.setPermissionMode("acceptEdits");
    await chat.query.setModel("opus");
    await assert.rejects(chat.query.rewindFiles(randomUUID()), /does not support/);
    const received = await chat.runTurn(createUserMessage("write"));
    assert.match(Object.keys(getResult(received).modelUsage).join(), /^[^,]*opus[^,]*$/);
    assert(existsSync("free.txt"));
    await chat.end();
  },

  async resume_and_fork() {
    const { session_id } = getResult(await collectMessages(startQuery("the word is heron")));
    const fork = await collectMessages(startQuery("in the fork", { resume: session_id, forkSession: true }));
    const resumed = await collectMessages(startQuery("in the original", { resume: session_id }));
    assert.deepEqual([getAnswer(fork), getAnswer(resumed)], ["forked", "resumed"]);
    assert.notEqual(getResult(fork).session_id, session_id);
    assert.equal(getResult(resumed).session_id, session_id);
  },

  async structured_output() {
    const schema = { type: "object", properties: { risk: { type: "integer" } }, required: ["risk"] };
    const last = getResult(await collectMessages(startQuery("rate it", { outputFormat: { type: "json_schema", schema } })));
    assert(last.subtype === "success");
    assert.deepEqual(last.structured_output, { risk: 3 });
  },

  async subagent() {
    const received = await collectMessages(startQuery("delegate", { agents: { counter: { description: "Counts", prompt: "You count.", tools: ["Glob"], model: "inherit" } } }));
    assert(received.some((m) => m.type === "assistant" && m.parent_tool_use_id !== null));
    assert.equal(getAnswer(received), "one file");
  },

  async error_result() {
    const received: SDKMessage[] = [];
    await assert.rejects(collectMessages(startQuery("go"), received), /unavailable/);
    assert.deepEqual([getResult(received).is_error, getResult(received).subtype], [true, "error_during_execution"]);
  },

  async turn_limit() {
    const received: SDKMessage[] = [];
    await assert.rejects(collectMessages(startQuery("go", { maxTurns: 1 }), received), /error result/);
    assert.equal(getResult(received).subtype, "error_max_turns");
  },

  async startup_failure() {
    await assert.rejects(collectMessages(startQuery("go", { resume: randomUUID() })), /no such session/);
    await assert.rejects(collectMessages(startQuery("go", { plugins: [{ type: "local", path: "." }] })), /does not support/);
    await assert.rejects(collectMessages(startQuery("go", { mcpServers: { broken: { command: "false" } } })), /broken/);
  },
};

await scenarios[scenario]();
console.log("passed");
