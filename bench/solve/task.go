//go:build linux

package main

import (
	"context"
	"embed"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/errand/errand/bench/internal/harness"
)

//go:embed tasks/*.txtar
var archives embed.FS

// task is the content of one txtar archive: the prompt, the project's files, and three bash scripts
// that are not written to the project.
type task struct {
	name, split, prompt string
	files               []txtar.File
	// visibleCheck is the command that a user would pass to --check. A task is solved if visibleCheck
	// and then hiddenCheck pass. solution is a reference solution that passes both.
	visibleCheck, hiddenCheck, solution string
}

// loadTasks returns the tasks in order of increasing difficulty. Odd-numbered tasks form the tuning
// split.
func loadTasks() (allTasks []task) {
	entries, _ := archives.ReadDir("tasks") // embedded files are always readable
	for _, entry := range entries {
		data, _ := archives.ReadFile("tasks/" + entry.Name())
		archive := txtar.Parse(data)
		t := task{name: strings.TrimSuffix(entry.Name(), ".txtar"), split: "report", prompt: strings.TrimSpace(string(archive.Comment))}
		if taskNumber, _, _ := strings.Cut(t.name, "-"); taskNumber[len(taskNumber)-1]%2 == 1 {
			t.split = "tune"
		}
		scripts := map[string]*string{"@visible": &t.visibleCheck, "@hidden": &t.hiddenCheck, "@solution": &t.solution}
		for _, file := range archive.Files {
			if script, ok := scripts[file.Name]; ok {
				*script = strings.TrimSpace(string(file.Data))
			} else {
				t.files = append(t.files, file)
			}
		}
		allTasks = append(allTasks, t)
	}
	return allTasks
}

// taskProject is a task's working directory and the environment of its commands.
type taskProject struct {
	dir string
	env []string
}

func (p taskProject) createRepository(t task) error {
	for _, file := range t.files {
		if err := harness.WriteFile(filepath.Join(p.dir, file.Name), string(file.Data)); err != nil {
			return err
		}
	}
	return p.runScript("git init -qb main && git add -A && git -c user.name=solve -c user.email=solve@example.com commit -qm Start")
}

func (p taskProject) newCommand(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "bash", "-ec", script)
	cmd.Dir = p.dir
	cmd.Env = p.env
	cmd.WaitDelay = time.Second
	return cmd
}

func (p taskProject) runScript(script string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	return harness.RunQuietly(p.newCommand(ctx, script))
}

// runChecks returns nil if the visible and hidden checks of t pass.
func (p taskProject) runChecks(t task) error {
	if err := p.runScript(t.visibleCheck); err != nil {
		return err
	}
	return p.runScript(t.hiddenCheck)
}
