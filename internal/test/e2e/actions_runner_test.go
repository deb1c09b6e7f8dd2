package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/errand/errand/internal/test/testenv"
)

const errandAction = "errand/errand@main"

type ciStep struct {
	ID, If, Uses, Run string
	Dir               string `yaml:"working-directory"`
	Env, With         map[string]string
}

type ciJob struct {
	If, Needs    string
	Env, Outputs map[string]string
	Steps        []ciStep
}

// actionsRunner emulates the GitHub Actions runner features that action.yml and the examples use.
// The fixture's workspace is the remote repository that jobs check out and push to.
type actionsRunner struct {
	*fixture
	root, artifacts string
	// context maps expression names to values.
	context map[string]string
	log     syncBuffer
	// onStepStart is called with the process of each run step.
	onStepStart func(*exec.Cmd)

	// These fields describe the current job.
	dir, tempDir, summary string
	jobEnv                []string
	// exitCode is the exit code of the first failed step.
	exitCode int
}

func newRunner(t *testing.T) *actionsRunner {
	testenv.RequireProgram(t, "jq")
	f := newParallelFixture(t)
	root, err := filepath.Abs("../../..")
	f.requireNoError(err)
	return &actionsRunner{fixture: f, root: root, artifacts: f.createTempDir(), onStepStart: func(*exec.Cmd) {}, context: map[string]string{
		"github.repository": "us/app", "github.token": "ghs_4Tq8Zn1Vx7Lm3Kc9Rb5Wd", "github.run_id": "1", "github.run_attempt": "1",
	}}
}

func (r *actionsRunner) loadYAML(path string, target any) {
	data, err := os.ReadFile(filepath.Join(r.root, path))
	r.requireNoError(err)
	r.requireNoError(yaml.Unmarshal(data, target))
}

// evaluateExpression supports names, 'strings', ==, !=, && and ||.
func (r *actionsRunner) evaluateExpression(expression string, context map[string]string) string {
	for _, operator := range []string{"||", "&&", "==", "!="} {
		if leftOperand, rightOperand, ok := strings.Cut(expression, operator); ok {
			a := r.evaluateExpression(leftOperand, context)
			b := r.evaluateExpression(rightOperand, context)
			return fmt.Sprint(map[string]bool{"||": a == "true" || b == "true", "&&": a == "true" && b == "true", "==": a == b, "!=": a != b}[operator])
		}
	}
	switch name := strings.TrimSpace(expression); {
	case name == "!cancelled()":
		return "true"
	case name[0] == '\'':
		return strings.Trim(name, "'")
	default:
		return context[name]
	}
}

func (r *actionsRunner) expandExpressions(text string, context map[string]string) string {
	return regexp.MustCompile(`\$\{\{.*?\}\}`).ReplaceAllStringFunc(text, func(match string) string {
		return r.evaluateExpression(match[3:len(match)-2], context)
	})
}

func (r *actionsRunner) buildEnv(values, context map[string]string) (env []string) {
	for name, value := range values {
		env = append(env, name+"="+r.expandExpressions(value, context))
	}
	return env
}

func (r *actionsRunner) shouldRun(condition string, context map[string]string) bool {
	return (r.exitCode == 0 || strings.Contains(condition, "!cancelled()")) &&
		r.evaluateExpression(cmp.Or(strings.Trim(condition, "${} \n"), "'true'"), context) == "true"
}

// runWorkflow runs the named jobs of the workflow at path sequentially, and returns the first nonzero exit code.
func (r *actionsRunner) runWorkflow(path string, names ...string) (code int) {
	var workflow struct{ Jobs map[string]ciJob }
	r.loadYAML(path, &workflow)
	for _, name := range names {
		if job := workflow.Jobs[name]; r.shouldRun(job.If, r.context) {
			r.runJob(job)
			code = cmp.Or(code, r.exitCode)
			for output, value := range job.Outputs {
				r.context["needs."+name+".outputs."+output] = r.expandExpressions(value, r.context)
			}
		}
	}
	return code
}

func (r *actionsRunner) runJob(job ciJob) {
	r.dir = r.createTempDir()
	r.tempDir = r.createTempDir()
	r.exitCode = 0
	r.context["runner.temp"] = r.tempDir
	// A step receives the API key only if it references the secret.
	r.context["secrets.ANTHROPIC_API_KEY"] = lookupEnv(r.env, "ANTHROPIC_API_KEY")
	r.jobEnv = slices.Concat(r.env, []string{
		"ANTHROPIC_API_KEY=", "CI=true", "GITHUB_ACTIONS=true", "RUNNER_TEMP=" + r.tempDir, "ERRAND_BIN=" + r.binary,
		"PATH=" + r.resolvePath("~/bin") + ":" + os.Getenv("PATH"), "GITHUB_SHA=" + r.runShellIn(r.workDir, "git rev-parse HEAD"),
	}, r.buildEnv(job.Env, r.context))
	r.runSteps(job.Steps, r.context, nil)
}

func (r *actionsRunner) runSteps(steps []ciStep, context map[string]string, outerEnv []string) {
	for _, step := range steps {
		if !r.shouldRun(step.If, context) {
			continue
		}
		env := slices.Concat(outerEnv, r.buildEnv(step.Env, context))
		getInput := func(name string) string { return r.expandExpressions(step.With[name], context) }
		var outputs map[string]string
		switch action, _, _ := strings.Cut(step.Uses, "@"); {
		case step.Uses == "":
			outputs = r.runScript(step.Run, r.expandExpressions(step.Dir, context), env)
		case step.Uses == errandAction:
			outputs = r.runAction(step, env)
		case action == "actions/checkout":
			r.runShellIn(r.dir, `git clone -q --depth 1 "file://$1" .`, r.workDir)
		case action == "actions/upload-artifact":
			r.runShellIn(r.artifacts, `mkdir "$1"; for path in $2; do if [ -d "$path" ]; then path=$path/.; fi; cp -R "$path" "$1"; done`, getInput("name"), getInput("path"))
		case action == "actions/download-artifact":
			r.runShellIn(r.artifacts, `cp -R "$1" "$2"`, getInput("name"), getInput("path"))
		default:
			r.fatalf("action %s is not emulated", step.Uses)
		}
		for name, value := range outputs {
			context["steps."+step.ID+".outputs."+name] = value
		}
	}
}

func (r *actionsRunner) runAction(step ciStep, env []string) map[string]string {
	var action struct {
		Inputs  map[string]struct{ Default string }
		Outputs map[string]struct{ Value string }
		Runs    struct{ Steps []ciStep }
	}
	r.loadYAML("action.yml", &action)
	context := map[string]string{}
	outputs := map[string]string{}
	for name, input := range action.Inputs {
		context["inputs."+name] = cmp.Or(r.expandExpressions(step.With[name], r.context), input.Default)
	}
	for name := range step.With {
		if _, ok := action.Inputs[name]; !ok {
			r.fatalf("action.yml has no input %s", name)
		}
	}
	r.runSteps(action.Runs.Steps, context, append(env, "GITHUB_ACTION_PATH="+r.root))
	for name, output := range action.Outputs {
		outputs[name] = r.expandExpressions(output.Value, context)
	}
	return outputs
}

func (r *actionsRunner) runScript(text, dir string, env []string) map[string]string {
	if strings.Contains(text, "${{") {
		r.fatalf("a run step interpolates an expression: %s", text)
	}
	files := r.createTempDir()
	readStepFile := func(name string) string {
		data, _ := os.ReadFile(filepath.Join(files, name))
		return string(data)
	}
	for _, name := range []string{"GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_ENV", "GITHUB_STEP_SUMMARY"} {
		env = append(env, name+"="+filepath.Join(files, name))
	}
	bash := exec.Command("bash", "--noprofile", "--norc", "-e", "-c", text)
	bash.Dir = filepath.Join(r.dir, dir)
	bash.Env = slices.Concat(r.jobEnv, env)
	bash.Stdout = &r.log
	bash.Stderr = &r.log
	r.requireNoError(bash.Start())
	r.onStepStart(bash)
	_ = bash.Wait()
	r.exitCode = cmp.Or(r.exitCode, bash.ProcessState.ExitCode())
	r.requireNoError(r.checkRejections())
	if variables := readStepFile("GITHUB_ENV"); variables != "" {
		r.fatalf("GITHUB_ENV: expected no variables, actual %s", variables)
	}
	for dir := range strings.FieldsSeq(readStepFile("GITHUB_PATH")) {
		r.jobEnv = append(r.jobEnv, "PATH="+dir+":"+lookupEnv(r.jobEnv, "PATH"))
	}
	r.summary += readStepFile("GITHUB_STEP_SUMMARY")
	return r.parseOutputs(readStepFile("GITHUB_OUTPUT"))
}

// parseOutputs reads NAME=VALUE lines, and NAME<<END with the lines up to END.
func (r *actionsRunner) parseOutputs(text string) map[string]string {
	outputs := map[string]string{}
	for text != "" {
		var line string
		line, text, _ = strings.Cut(text, "\n")
		name, value, ok := strings.Cut(line, "=")
		if key, end, block := strings.Cut(line, "<<"); block {
			name = key
			value, text, ok = strings.Cut(text, "\n"+end+"\n")
		}
		if _, isDuplicate := outputs[name]; isDuplicate || !ok {
			r.fatalf("a repeated or malformed output: %s", line)
		}
		outputs[name] = value
	}
	return outputs
}

// runShell runs script in dir, outside any job, and returns its combined output.
func (r *actionsRunner) runShellIn(dir, script string, args ...string) string {
	r.t.Helper()
	sh := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	sh.Dir = dir
	sh.Env = r.env
	out, err := sh.CombinedOutput()
	if err != nil {
		r.fatalf("%s: %v\n%s\n[log]\n%s", script, err, out, truncateMiddle(r.log.String()))
	}
	return strings.TrimSpace(string(out))
}

func (r *actionsRunner) assertEqual(name string, actual, expected any) {
	r.t.Helper()
	if actual != expected {
		r.fatalf("%s: expected %#v, actual %#v\n[log]\n%s", name, expected, actual, truncateMiddle(r.log.String()))
	}
}

func (r *actionsRunner) assertContains(name, text string, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.fatalf("%s: expected to contain %q, actual:\n%s\n[log]\n%s", name, part, truncateMiddle(text), truncateMiddle(r.log.String()))
		}
	}
}
