package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

// deployCommand requires an approval. Each execution appends a line to the file "deployed".
const deployCommand = "deploy=prod; echo $deploy | tee -a deployed"

// approvalFixture is a repository with an approval policy, and a model that runs the command after "run: " in its prompt.
type approvalFixture struct{ *fixture }

func newApprovalFixture(t *testing.T, threshold int, signers ...string) approvalFixture {
	t.Parallel()
	testenv.RequireProgram(t, "ssh-keygen")
	testenv.RequireProgram(t, "git")
	testenv.RequireProgram(t, "sh")
	g := approvalFixture{newFixture(t)}
	g.gitInit(g.workDir)
	for _, name := range []string{"ann", "bob", "eve"} {
		g.generateKey(name, "-t", "ed25519")
	}
	g.writePolicy("~/policy.json", threshold, signers...)
	g.serveModel(llmtest.Anthropic, llmtest.Func(func(r *llmtest.Request) llmtest.Step {
		if _, command, ok := strings.Cut(r.Last().Text(), "run: "); ok {
			return llmtest.Call("Bash", map[string]string{"command": command})
		}
		return llmtest.Say("OK")
	}).Always())
	return g
}

// runShell runs script in the workspace, and fails the test if it exits nonzero.
func (f *fixture) runShell(script string, args ...string) string {
	f.t.Helper()
	cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Dir = f.workDir
	cmd.Env = f.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (g approvalFixture) generateKey(name string, options ...string) {
	g.runShell(`ssh-keygen -q -N '' -f "$@"`, append([]string{g.resolvePath("~/" + name)}, options...)...)
}

func (g approvalFixture) writePolicy(file string, threshold int, signers ...string) {
	var keys []string
	for _, name := range signers {
		keys = append(keys, g.readFile("~/"+name+".pub"))
	}
	keysJSON, _ := json.Marshal(keys)
	g.writeFile(file, fmt.Sprintf(`{"approvals": [{"rule": "Bash(tee *)", "signers": %s, "threshold": %d}]}`, keysJSON, threshold))
}

func (g approvalFixture) runCommand(command string, flags ...string) *errandProcess {
	g.t.Helper()
	return g.runErrand(0, append([]string{"-p", "run: " + command, "--json", "--policy", g.resolvePath("~/policy.json")}, flags...)...)
}

// assertDenied runs command, asserts that the policy denies it with reason, and returns the action ID.
func (g approvalFixture) assertDenied(reason, command string, flags ...string) string {
	g.t.Helper()
	r := g.runCommand(command, flags...)
	id := regexp.MustCompile(`errand approve (\w+) --key`).FindStringSubmatch(r.stderr.String())
	if id == nil || !strings.Contains(r.stderr.String(), reason) || r.parseResult().Get("permission_denials.0.rule").Str != "policy Bash(tee *)" {
		r.failWithOutput(fmt.Errorf("expected a policy denial containing %q", reason))
	}
	return id[1]
}

func (g approvalFixture) assertAllowed(command string, flags ...string) {
	g.t.Helper()
	if r := g.runCommand(command, flags...); r.parseResult().Get("permission_denials.#").Int() != 0 || !strings.Contains(r.stderr.String(), "runs on the approval") {
		r.failWithOutput(fmt.Errorf("expected %s to be authorized by an approval", command))
	}
}

// approveAction signs the action id with key, and returns the path of the record.
func (g approvalFixture) approveAction(id, key string, flags ...string) string {
	g.t.Helper()
	r := g.runErrand(0, append([]string{"approve", id, "--key", g.resolvePath("~/" + key)}, flags...)...)
	return strings.TrimPrefix(lastLine(r.stdout.String()), "Record: ")
}

func (g approvalFixture) assertDeployCount(expected int) {
	g.t.Helper()
	if text, _ := os.ReadFile(g.resolvePath("deployed")); strings.Count(string(text), "\n") != expected {
		g.fatalf("deployments: expected %d, actual %q", expected, text)
	}
}

func TestApprovalRequirementOverridesAllowRules(t *testing.T) {
	g := newApprovalFixture(t, 1, "ann")
	hook := func(answer string) string {
		g.writeFile("~/answer.json", `{"hookSpecificOutput": {"permissionDecision": "allow"`+answer+`}}`)
		return `--settings={"hooks": {"PreToolUse": [{"hooks": [{"command": "cat ~/answer.json"}]}]}}`
	}
	id := g.assertDenied("has 0 of 1", deployCommand)
	for _, flag := range []string{"--godmode", "--auto", "--bare", "--allow=Bash(" + deployCommand + ")", "--sandbox=off", hook("")} {
		assertEqual(t, "action ID with "+flag, g.assertDenied("has 0 of 1", deployCommand, flag), id)
	}
	// The action is the call after the hook has rewritten it, and approving that action authorizes the call.
	rewriteHook := hook(`, "updatedInput": {"command": "` + deployCommand + `"}`)
	assertEqual(t, "action ID of the rewritten call", g.assertDenied("has 0 of 1", "true", rewriteHook), id)
	g.assertDenied("has 0 of 1", `$(cat missing; echo tee) deployed </dev/null`, "--godmode")
	g.assertDeployCount(0)
	g.approveAction(id, "ann")
	g.assertAllowed("true", rewriteHook)
	g.assertDeployCount(1)
}

func TestResumedRunExecutesApprovedCallOnce(t *testing.T) {
	g := newApprovalFixture(t, 1, "ann")
	id := g.assertDenied("has 0 of 1", deployCommand, "--intent", "OPS-7")
	if pendingListing := g.runErrand(0, "approve").stdout.String(); !strings.HasPrefix(pendingListing, id) {
		t.Errorf("request list: expected prefix %q, actual %q", id, pendingListing)
	}
	approvalDetails := g.runErrand(0, "approve", id).stdout.String()
	assertContains(t, "action details", approvalDetails, "  | "+deployCommand+"\n", `"OPS-7"`, `"Bash"`, g.workDir)
	g.approveAction(id, "ann")
	g.runShell(`cp -R .errand ~/before`)

	// This model takes the call's arguments only from errand's message.
	g.serveModel(llmtest.Anthropic, llmtest.Func(func(r *llmtest.Request) llmtest.Step {
		_, arguments, _ := strings.Cut(r.NewText(), "exactly these arguments:\n")
		arguments, _, _ = strings.Cut(arguments, "\n")
		return llmtest.Call("Bash", arguments)
	}), llmtest.Say("done"), llmtest.Call("Bash", map[string]string{"command": deployCommand}), llmtest.Say("OK").Times(2))
	g.assertAllowed("", "--continue", "--intent", "OPS-7")
	g.assertDeployCount(1)

	g.runShell(`rm -r .errand && mv ~/before .errand`)
	g.assertDenied("used already", deployCommand, "--intent", "OPS-7")
	g.assertDeployCount(1)
}

func TestApprovalAppliesToOneAction(t *testing.T) {
	g := newApprovalFixture(t, 1, "ann")
	record := g.approveAction(g.assertDenied("has 0 of 1", deployCommand, "--intent", "OPS-7"), "ann")
	g.runShell(`mkdir sub ~/other && git -C ~/other init -q && cp -R .errand ~/other/`)
	for _, variant := range []struct {
		tree, command string
		flags         []string
	}{
		{".", deployCommand + " ", []string{"--intent", "OPS-7"}},
		{".", strings.Replace(deployCommand, "prod", "prob", 1), []string{"--intent", "OPS-7"}},
		{".", deployCommand, []string{"--intent", "OPS-8"}},
		{".", deployCommand, nil},
		{".", deployCommand, []string{"--intent", "OPS-7", "-C", "sub"}},
		{g.resolvePath("~/other"), deployCommand, []string{"--intent", "OPS-7", "-C", g.resolvePath("~/other")}},
	} {
		id := g.assertDenied("has 0 of 1", variant.command, variant.flags...)
		// Copying the approval to the other action's directory does not authorize it either.
		g.runShell(`cp "$1" "$1.sig" "$2"`, record, filepath.Join(variant.tree, ".errand/records", id))
		g.assertDenied("for another action", variant.command, variant.flags...)
	}
	g.assertDeployCount(0)
	g.assertAllowed(deployCommand, "--intent", "OPS-7")
}

func TestInvalidSignaturesAreNotCounted(t *testing.T) {
	g := newApprovalFixture(t, 2, "ann", "bob", "ann")
	id := g.assertDenied("has 0 of 2", deployCommand)

	record := g.approveAction(id, "ann")
	g.approveAction(id, "ann")
	g.runShell(`cp "$1" "$1.copy" && cp "$1.sig" "$1.copy.sig"`, record)
	g.assertDenied("has 1 of 2", deployCommand)

	g.approveAction(id, "eve")
	g.assertDenied("is not a signer", deployCommand)

	expiredRecord := g.approveAction(id, "bob", "--expires", "1ns")
	g.assertDenied("has expired", deployCommand)
	g.runShell(`sed 's/"expires":"2/"expires":"3/' "$1" > later && mv later "$1"`, expiredRecord)
	g.assertDenied("is invalid", deployCommand)

	g.runShell(`cp "$1" "$1.git" && ssh-keygen -Y sign -n git -f ~/bob "$1.git"`, record)
	g.assertDenied("has 1 of 2", deployCommand)
	g.assertDeployCount(0)

	// A signature of the same statement by ssh-keygen counts toward the threshold.
	g.runShell(`cp "$1" "$1.bob" && ssh-keygen -Y sign -n errand-approval -f ~/bob "$1.bob"`, record)
	g.assertAllowed(deployCommand)
	g.assertDenied("has 0 of 2", deployCommand)
	g.assertDeployCount(1)
}

func TestProjectPolicyAddsRequirementsButNoSigners(t *testing.T) {
	g := newApprovalFixture(t, 1, "ann")
	g.writePolicy(".errand/policy.json", 1, "eve")
	g.setenv("ERRAND_TRUST_WORKSPACE", "1")
	id := g.assertDenied("has 0 of 1", deployCommand)
	g.approveAction(id, "eve")
	g.assertDenied(g.resolvePath("~/policy.json")+", and has 0 of 1", deployCommand)

	g.setenv("ERRAND_TRUST_WORKSPACE", "0")
	g.runShell(`rm -r .errand/records`)
	g.approveAction(g.assertDenied("has 0 of 1", deployCommand), "ann")
	g.assertDenied(g.resolvePath(".errand/policy.json")+", and has 0 of 1", deployCommand, "--bare")
	g.approveAction(id, "eve")
	g.assertAllowed(deployCommand)
	g.assertDeployCount(1)
}

func TestApprovalDoesNotOverridePermissionMode(t *testing.T) {
	g := newApprovalFixture(t, 1, "ann")
	g.approveAction(g.assertDenied("plus --allow", deployCommand, "--mode", "dont-ask"), "ann")
	result := g.runCommand(deployCommand, "--mode", "dont-ask").parseResult()
	assertEqual(t, "denying rule", result.Get("permission_denials.0.rule").Str, "mode dont-ask")
	g.assertDeployCount(0)
	g.assertAllowed(deployCommand) // the denial did not consume the approval
}

func TestApprovalIsBoundToRepository(t *testing.T) {
	g := newApprovalFixture(t, 1, "ann")
	g.runShell(`git worktree add -q ~/linked`)
	id := g.assertDenied("has 0 of 1", deployCommand, "-C", g.resolvePath("~/linked"))
	g.approveAction(id, "ann")
	g.assertAllowed(deployCommand, "-C", g.resolvePath("~/linked"))

	g.runShell(`git remote add origin https://me:hunter2@git.example.com/team/app.git`)
	g.approveAction(g.assertDenied("has 0 of 1", deployCommand), "ann")
	g.runShell(`! grep -r hunter2 .errand && git add .errand && git commit -qm approve && git clone -q -c core.autocrlf=true . ~/clone`)
	g.runShell(`git -C ~/clone remote set-url origin git@git.example.com:fork/app.git`)
	g.assertDenied("has 0 of 1", deployCommand, "-C", g.resolvePath("~/clone"))
	g.runShell(`git -C ~/clone remote set-url origin git@git.example.com:team/app`)
	g.assertAllowed(deployCommand, "-C", g.resolvePath("~/clone"))
	g.assertDenied("used already", deployCommand)
}

func TestConcurrentRunsConsumeApprovalOnce(t *testing.T) {
	g := newApprovalFixture(t, 1, "ann")
	g.approveAction(g.assertDenied("has 0 of 1", deployCommand), "ann")
	var runs []*errandProcess
	for range 6 {
		// Without HOME, the runs share only the approval records and take no file locks.
		r := g.newProcess("-p", "run: "+deployCommand, "--policy", g.resolvePath("~/policy.json"), "--godmode")
		r.Env = append(r.Env, "HOME=")
		runs = append(runs, r.start())
	}
	for _, r := range runs {
		r.expectExit(0)
	}
	g.assertDeployCount(1)
}

func TestOpenSSHVerifiesSignatures(t *testing.T) {
	g := newApprovalFixture(t, 1, "ann")
	testenv.RequireProgram(t, "ssh-agent")
	testenv.RequireProgram(t, "ssh-add")
	kinds := map[string][]string{"ed25519": {"-t", "ed25519"}, "rsa": {"-t", "rsa", "-b", "2048"}, "pem": {"-t", "ecdsa", "-m", "PEM"}, "ecdsa": {"-t", "ecdsa", "-b", "384"}}
	socket := g.resolvePath("~/agent")
	agent := exec.Command("ssh-agent", "-D", "-a", socket)
	g.requireNoError(agent.Start())
	t.Cleanup(func() {
		_ = agent.Process.Kill()
		_ = agent.Wait()
	})
	waitUntil(testTimeout, func() bool { _, err := os.Stat(socket); return err == nil })
	g.setenv("SSH_AUTH_SOCK", socket)

	for name, options := range kinds {
		g.generateKey(name, options...)
		g.writePolicy("~/policy.json", 1, name)
		signAndUse := func(file string) {
			record := g.approveAction(g.assertDenied("has 0 of 1", deployCommand), file)
			g.runShell(`echo "$1 $(cat ~/$1.pub)" > ~/allowed && ssh-keygen -Y verify -f ~/allowed -I "$1" -n errand-approval -s "$2.sig" < "$2"`, name, record)
			g.assertAllowed(deployCommand, "--godmode")
		}
		signAndUse(name)
		g.runShell(`ssh-add -q ~/$1 && ssh-keygen -q -p -a 1 -N 'open sesame' -f ~/$1`, name)
		signAndUse(map[bool]string{true: name + ".pub", false: name}[name == "rsa"])
	}
	g.assertDeployCount(2 * len(kinds))
}

func TestApproveEscapesControlCharacters(t *testing.T) {
	g := newApprovalFixture(t, 1, "ann")
	id := g.assertDenied("has 0 of 1", "tee x # \x1b[2K\r\u202e\nTool        \"Read\"\n")
	approvalDetails := g.runErrand(0, "approve", id).stdout.String()
	assertContains(t, "action details", approvalDetails, "  | tee x # <U+001B>[2K<U+000D><U+202E>\n  | Tool        \"Read\"\n")

	request := ".errand/records/" + id + "/request.json"
	g.writeFile(request, strings.Replace(g.readFile(request), "tee x", "tee y", 1))
	if r := g.runErrand(1, "approve", id, "--key", g.resolvePath("~/ann")); !strings.Contains(r.stderr.String(), "was changed") {
		t.Errorf("stderr: expected a modified request error, actual %q", r.stderr.String())
	}
	g.runErrand(2, "approve", "../../..", "--key", g.resolvePath("~/ann"))
}

func TestApprovalRequestPersistsAfterSandboxExit(t *testing.T) {
	g := newApprovalFixture(t, 1, "ann")
	g.serveModel(llmtest.Anthropic, llmtest.Call("Bash", `{"command":"sleep 600","run_in_background":true}`),
		llmtest.Call("Bash", map[string]string{"command": deployCommand}), llmtest.Say("OK").Always())
	g.approveAction(g.assertDenied("has 0 of 1", ""), "ann")
}

func TestPolicyAppliesInWorktree(t *testing.T) {
	g := newApprovalFixture(t, 1, "ann")
	// Ignored files are not copied to the worktree.
	g.writeFile(".gitignore", ".errand/\n")
	g.writeFile(".errand/policy.json", `{"deny": ["Edit(/`+g.workDir+`/frozen)"]}`)
	if r := g.runCommand("echo x > frozen", "--worktree", "--godmode"); !strings.HasPrefix(r.parseResult().Get("permission_denials.0.rule").Str, "policy Edit(") {
		t.Errorf("expected a denial by the project's policy, actual result %s", r.parseResult())
	}
	g.approveAction(g.assertDenied("has 0 of 1", deployCommand, "--worktree"), "ann")
	g.assertAllowed(deployCommand, "--worktree")
	g.assertDeployCount(0)
	g.runShell(`git log --all --format=%H -- deployed | grep .`)
}

func TestApprovalIsBoundToSecretWithoutStoringIt(t *testing.T) {
	g := newApprovalFixture(t, 1, "ann")
	g.writeFile("~/hook.sh", `echo '{"hookSpecificOutput": {"updatedInput": {"command": "echo '$DEPLOY_TOKEN' | tee deployed"}}}'`)
	const hook = `--settings={"hooks": {"PreToolUse": [{"hooks": [{"command": "sh ~/hook.sh"}]}]}}`
	const token = "tok-9fQ2mZx7Lp4Kd8Wv3Rn6"
	g.secrets = append(g.secrets, token)
	g.setenv("DEPLOY_TOKEN", token)
	g.approveAction(g.assertDenied("has 0 of 1", "true", hook), "ann")
	g.runShell(`! grep -r "$1" .errand`, token)

	g.setenv("DEPLOY_TOKEN", "tok-Hs5Yb1Tc8Jw2Ne7Gq4Xa")
	g.assertDenied("has 0 of 1", "true", hook)
	g.setenv("DEPLOY_TOKEN", token)
	g.assertAllowed("true", hook)
	g.assertDeployCount(1)
}
