openapi: 3.1.0
info:
  title: errand serve
  version: "1"
  description: >-
    Start coding-agent runs, stream their events and get their results. The server's flags set each run's
    defaults and its maximum permissions and limits: a request can restrict them but cannot exceed them.
servers:
  - url: /
security:
  - token: []

paths:
  /v1/runs:
    post:
      operationId: startRun
      summary: Start a run, in a new session or a resumed one
      description: The run continues if the client disconnects. If the Accept header is text/event-stream, the response streams the run's events.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RunRequest"}
            example: {prompt: fix the failing test, max_turns: 30}
      responses:
        "201":
          description: The run has started.
          headers:
            Location:
              description: The run's path.
              required: true
              schema: {type: string}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Run"}
            text/event-stream:
              schema: {$ref: "#/components/schemas/EventStream"}
        4XX: {$ref: "#/components/responses/Refused"}
        5XX: {$ref: "#/components/responses/Refused"}
    get:
      operationId: listRuns
      summary: List active and recently ended runs, newest first
      responses:
        "200":
          description: The runs.
          content:
            application/json:
              schema:
                type: object
                required: [runs]
                properties:
                  runs:
                    type: array
                    items: {$ref: "#/components/schemas/Run"}
        4XX: {$ref: "#/components/responses/Refused"}

  /v1/runs/{id}:
    parameters:
      - $ref: "#/components/parameters/RunID"
    get:
      operationId: getRun
      summary: Get a run's state and its pending permission prompt
      responses:
        "200":
          description: The run.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Run"}
        4XX: {$ref: "#/components/responses/Refused"}

  /v1/runs/{id}/events:
    parameters:
      - $ref: "#/components/parameters/RunID"
    get:
      operationId: streamEvents
      summary: Stream a run's events from the start, or resume after Last-Event-ID
      parameters:
        - name: Last-Event-ID
          in: header
          description: The ID of the last event that the client received.
          schema: {type: integer, minimum: 0}
      responses:
        "200":
          description: The event stream, which ends with the result.
          content:
            text/event-stream:
              schema: {$ref: "#/components/schemas/EventStream"}
        "204":
          description: The run has ended, and the client has received all its events.
        4XX: {$ref: "#/components/responses/Refused"}
        5XX: {$ref: "#/components/responses/Refused"}

  /v1/runs/{id}/result:
    parameters:
      - $ref: "#/components/parameters/RunID"
    get:
      operationId: getResult
      summary: Wait for a run to end, and get its result
      responses:
        "200": {$ref: "#/components/responses/Ended"}
        4XX: {$ref: "#/components/responses/Refused"}

  /v1/runs/{id}/cancel:
    parameters:
      - $ref: "#/components/parameters/RunID"
    post:
      operationId: cancelRun
      summary: Interrupt a run, and wait for it to end
      description: If the run has already ended, its result is returned unchanged.
      responses:
        "200": {$ref: "#/components/responses/Ended"}
        4XX: {$ref: "#/components/responses/Refused"}

  /v1/runs/{id}/questions/{question}:
    parameters:
      - $ref: "#/components/parameters/RunID"
      - name: question
        in: path
        required: true
        description: The question_id of the pending permission prompt.
        schema: {type: string}
    post:
      operationId: answerQuestion
      summary: Allow or deny one tool call
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/AnswerRequest"}
      responses:
        "204":
          description: The answer was accepted. Later answers to the same prompt return status 409.
        4XX: {$ref: "#/components/responses/Refused"}

  /v1/sessions:
    get:
      operationId: listSessions
      summary: List a directory's sessions from all interfaces, newest first
      parameters:
        - name: cwd
          in: query
          description: A directory in the workspace. Defaults to the server's working directory.
          schema: {type: string}
        - name: limit
          in: query
          schema: {type: integer, minimum: 1, maximum: 1000, default: 50}
      responses:
        "200":
          description: The sessions.
          content:
            application/json:
              schema:
                type: object
                required: [sessions]
                properties:
                  sessions:
                    type: array
                    items: {$ref: "#/components/schemas/Session"}
        4XX: {$ref: "#/components/responses/Refused"}
        5XX: {$ref: "#/components/responses/Refused"}

  /v1/openapi.json:
    get:
      operationId: describe
      summary: Get this OpenAPI document
      responses:
        "200":
          description: The OpenAPI document.
          content:
            application/json:
              schema: {type: object}
        4XX: {$ref: "#/components/responses/Refused"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  parameters:
    RunID:
      name: id
      in: path
      required: true
      schema: {type: string, format: uuid}

  responses:
    Ended:
      description: The run's result, for success or failure. Its child processes have exited and its session is unlocked.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Result"}
    Refused:
      description: The request was rejected and had no effect.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}

  schemas:
    RunRequest:
      type: object
      description: At most 4 MiB. An omitted or null field defaults to the server's value.
      required: [prompt]
      additionalProperties: false
      properties:
        prompt: {type: string, minLength: 1, description: "The task, as literal text: @path and /skill are not expanded."}
        append_system_prompt: {type: [string, "null"], minLength: 1, description: Text appended to the server's system prompt.}
        json_schema: {type: [object, "null"], description: A JSON Schema that the structured output must match.}
        intent: {type: [string, "null"], minLength: 1, description: The ticket or change request associated with the run.}
        cwd: {type: [string, "null"], minLength: 1, description: "A directory in the workspace. Defaults to the resumed session's directory, or to the server's working directory."}
        resume: {type: [string, "null"], format: uuid, description: The ID of a session in the workspace to resume.}
        fork: {type: [boolean, "null"], description: Resume a copy of the session instead of the original.}
        model: {type: [string, "null"], minLength: 1, description: A model listed in --offer-model.}
        agent: {type: [string, "null"], minLength: 1, description: An agent listed in --offer-agent.}
        checks: {type: [array, "null"], items: {type: string}, description: "Checks listed in --offer-check, run in addition to the server's checks."}
        permission_mode:
          type: [string, "null"]
          minLength: 1
          description: "The server's mode or a more restrictive one. From most to least restrictive: plan, dont-ask, supervise, accept-edits, sandboxed, unsupervised. Aliases are accepted."
          examples: [plan, supervise]
        tools: {type: [array, "null"], items: {type: string}, description: A subset of the server's tools. An empty list disables all tools.}
        deny: {type: [array, "null"], items: {type: string, minLength: 1}, description: Additional deny rules.}
        ask: {type: [array, "null"], items: {type: string, minLength: 1}, description: Additional ask rules.}
        questions: {type: [boolean, "null"], description: "Send permission prompts to the client. Requires --approvals or --approvals-for. If false, a call that requires approval is denied."}
        fail_on_denied: {type: [boolean, "null"], description: Fail the run if a call is denied.}
        max_turns: {type: [integer, "null"], minimum: 1}
        max_cost_usd: {type: [number, "null"], exclusiveMinimum: 0}
        max_time_seconds: {type: [number, "null"], minimum: 0.001, maximum: 31536000}

    AnswerRequest:
      type: object
      required: [allow]
      additionalProperties: false
      properties:
        allow: {type: boolean}
        message: {type: [string, "null"], minLength: 1, description: The denial reason that is sent to the model.}

    Run:
      type: object
      required: [id, state, session_id, cwd, model, created, last_event_id]
      properties:
        id: {type: string, format: uuid}
        state: {enum: [running, asking, ended]}
        session_id: {type: string}
        cwd: {type: string}
        model: {type: string}
        created: {type: string, format: date-time}
        last_event_id: {type: integer}
        question: {$ref: "#/components/schemas/Question"}
        subtype: {type: string, description: The result's subtype. Present after the run ends.}
        exit_code: {type: integer, description: The result's exit code. Present after the run ends.}

    Question:
      type: object
      required: [question_id, tool_use_id, tool_name, tool_input, reason]
      properties:
        question_id: {type: string}
        parent_tool_use_id: {type: string, description: The ID of the Agent tool call whose subagent requested permission.}
        tool_use_id: {type: string}
        tool_name: {type: string}
        tool_input: {description: The call's arguments.}
        reason: {type: string}
        diff: {type: string, description: The unified diff of a proposed edit.}

    Session:
      type: object
      required: [id, cwd, title, updated, status, turns, cost_usd, path]
      properties:
        id: {type: string}
        cwd: {type: string}
        model: {type: string}
        intent: {type: string}
        title: {type: string, description: The start of the first prompt.}
        updated: {type: string, format: date-time}
        status: {type: string, description: "The last result's subtype, or unfinished."}
        turns: {type: integer}
        cost_usd: {type: [number, "null"]}
        path: {type: string}

    Error:
      type: object
      required: [type, reason, message]
      properties:
        type: {const: error}
        reason:
          type: string
          description: A machine-readable error code. If a run fails to start, it can be any reason that the CLI's fatal line uses.
          examples: [invalid_request, bad_token, budget_spent, foreign_host, foreign_origin, wider_rights, not_found, wrong_method,
            not_asking, session_unavailable, too_large, too_many_runs, settings_changed, unavailable]
        message: {type: string, description: "A human-readable description of the cause and the fix."}

    EventStream:
      description: Server-sent events. Each has a sequential id, starting at 1, and a StreamEvent as its data.

    StreamEvent:
      description: The first event is init, and the last is result.
      oneOf:
        - $ref: "#/components/schemas/Event"
        - title: question
          allOf:
            - $ref: "#/components/schemas/Question"
            - required: [type]
              properties:
                type: {const: question}
        - title: answer
          type: object
          required: [type, question_id, allow]
          properties:
            type: {const: answer}
            question_id: {type: string}
            allow: {type: boolean}
            message: {type: string}

    Event: {$ref: ../../../schema/v1/events.schema.json}
    Result: {$ref: ../../../schema/v1/result.schema.json}
