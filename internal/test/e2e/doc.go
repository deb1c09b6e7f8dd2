// Package e2e tests the built errand command against scripted models.
//
// A test is a [testscript] archive, testdata/AREA/NAME.txtar, that tests one
// behavior. One named NAME.apis.txtar runs once on each wire API, given as $API.
//
//	# stdout contains only the answer.
//	serve
//	errand -p 'what is in a.txt?'
//	stdout '\Aa greeting\n\z'
//	request last new hello
//
//	-- a.txt --
//	hello
//	-- model.llm --
//	call Read {"file_path":"a.txt"}
//	say a greeting
//
// Run it with go test ./internal/test/e2e -run 'TestScripts/AREA/NAME'. Set
// ERRAND_BIN to test a binary that is already built.
//
// # The test fixture
//
// $WORK is the workspace and contains the archive's files, except that ~/PATH is written
// to the temporary $HOME, and NAME.llm is a model script (see llmtest.Parse), in which
// {{VAR}} expands to an environment variable. The host's environment is not inherited. No API
// key is set until a model is served, and default endpoints point to $CLOSED, a closed port.
//
// # Commands, besides testscript's own
//
//	serve [-api API] [-max-bytes N] [NAME]
//		Serve NAME.llm (default model.llm) on anthropic (the default), responses,
//		chat, gemini or ollama. It sets that vendor's key and URL variables,
//		$MODEL_NAME, a value for --model or --advisor, and $URL_NAME. The first
//		server is also $ERRAND_MODEL. Each further one uses an unused API, and
//		serving on an API again replaces its server. Every step must be consumed,
//		except those marked always.
//	errand ARG... [<FILE]
//		Run errand, which must exit 0. Its stdin is a pipe after testscript's
//		stdin command, FILE itself with <FILE, and otherwise the null device.
//	exit CODE errand ARG... [<FILE]
//		The same, for another exit code.
//	[!] json [-in FILE] [-count N] CONDITION...
//		Some JSON line of stdout (or of stderr, or a file) matches every condition:
//		PATH=VALUE, PATH~REGEXP, or PATH alone, which must exist. A path is like
//		usage.input_tokens, errors.0 or errors.# (a length). Strings go unquoted.
//	requests [-on NAME] COUNT
//		The server, by default the first, received COUNT requests.
//	[!] request [-on NAME] N|last|any PART REGEXP
//		A part of a request matches: text (the messages, each under a line such as
//		[user], [tool] or [tool failed]), new (those after the last assistant message),
//		system, tools (one name per line), model, header or body.
//	need PROGRAM...
//		Skip the test if one is missing; with ERRAND_TEST_ALL=1, fail.
//	gitinit
//		Make the current directory a repository, with its files committed.
//	secret VALUE
//		Add a value that must never leak. API keys are added automatically.
//	tolerate REGEXP
//		Do not fail the test if a server rejects a request with a matching error.
//	restore NAME
//		Copy the files in testdata/compat/609b816/NAME, which that release wrote,
//		to $HOME and $WORK.
//
// These run errand in the background. They act on the most recently started run:
//
//	start errand ARG... [<FILE]   without other input, stdin is an open pipe
//	send TEXT                     write a line to that pipe; send <FILE writes a file
//	eof                           close it
//	await stdout|stderr REGEXP
//	await file PATH
//	await requests [-on NAME] COUNT
//	signal INT|TERM|HUP|KILL
//	finish CODE                   wait for the exit; 137 after KILL
//
// The condition [root] is true for the superuser. A test file may add commands and
// conditions to scriptCommands and scriptConditions.
//
// # Invariants
//
// These are checked after every run: no descendant process is running (on Linux), stdout
// contains only the selected format, exactly one result is last and matches the exit code,
// a failed run's stderr ends with the fatal line, no server rejected a request, no secret
// is in the output, a request body, a session or a log, and the race detector wrote no report.
//
// Go tests get the same checks from newFixture:
//
//	f := newFixture(t)
//	server := f.serve(llmtest.Anthropic, llmtest.Say("hi"))
//	r := f.runErrand(0, "-p", "hello", "--json")
//	r.parseResult().Get("result").String()
//
// [testscript]: https://pkg.go.dev/github.com/rogpeppe/go-internal/testscript
package e2e
