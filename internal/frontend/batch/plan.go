package batch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/config/effective"
	"github.com/errand/errand/internal/tools/filetool"
	"github.com/errand/errand/permission"
)

// plannedTask is a task with its working directory resolved.
type plannedTask struct {
	Task
	*taskDirectory
	// key identifies the task in the progress record.
	key string
}

// taskDirectory is a working directory and the options that apply in it.
type taskDirectory struct {
	dir, root            string
	inGit                bool
	checks               []string
	isPlanMode, canWrite bool
}

// readJobs reads the task file and resolves each task's working directory.
func (b *Batch) readJobs() (jobs []plannedTask, err error) {
	o := b.Options
	inputDigests, err := digestPromptInputs(o, b.Attachments)
	if err != nil {
		return nil, err
	}
	directories := map[string]*taskDirectory{}
	_, err = ReadTasks(b.File, func(task *Task) (err error) {
		if task.Repo != "" || task.Ref != "" {
			return errors.New(`"repo" and "ref" are for errand-fleet; in errand batch, set "cwd" to a checkout`)
		}
		directory := directories[task.Cwd]
		if directory == nil {
			directory, err = resolveTaskDirectory(task.Cwd, o)
			if err != nil {
				return err
			}
		}
		directories[task.Cwd] = directory
		// The key includes every option that affects success, so that a dry run is not recorded as
		// the real one.
		key := computeDigest(append([]any{task, directory.dir, directory.checks, string(o.JSONSchema), o.Agent, directory.isPlanMode}, inputDigests...)...)
		jobs = append(jobs, plannedTask{*task, directory, key})
		return nil
	})
	return jobs, err
}

func resolveTaskDirectory(cwd string, o errand.Options) (*taskDirectory, error) {
	dir, err := pathutil.Canonicalize(newPathBase(o).Expand(cwd))
	if info, statErr := os.Stat(dir); err != nil || statErr != nil || !info.IsDir() {
		return nil, fmt.Errorf("%q is not a directory; cwd is relative to %s", cmp.Or(cwd, "."), o.Dir)
	}
	o.Dir = dir
	setup, err := errand.Prepare(o)
	if err != nil {
		return nil, err
	}
	settings := effective.Unseal(setup)
	directory := &taskDirectory{dir: dir, root: settings.Root, inGit: settings.InGit, isPlanMode: setup.Options().PermissionMode == permission.Plan}
	directory.checks = append(directory.checks, setup.Options().Checks...)
	directory.canWrite = hasTools(o) && (!directory.isPlanMode || len(settings.Permissions.Allow) > 0)
	return directory, nil
}

func hasTools(o errand.Options) bool { return o.Tools == nil || len(o.Tools) > 0 }

// digestPromptInputs returns digests of the attachments, system prompt and tool availability,
// which all tasks share.
func digestPromptInputs(o errand.Options, attachments []string) (inputDigests []any, err error) {
	if err := fileutil.RejectPipes(attachments...); err != nil {
		return nil, agent.Fail(agent.BadUsage, "%v", err)
	}
	for _, path := range attachments {
		text, media, err := filetool.LoadAttachment(path)
		if err != nil {
			return nil, agent.Fail(agent.BadUsage, "cannot attach %s: %v", path, err)
		}
		inputDigests = append(inputDigests, computeDigest(text, media))
	}
	if o.SystemPrompt != "" || o.AppendSystemPrompt != "" || !hasTools(o) {
		inputDigests = append(inputDigests, computeDigest(o.SystemPrompt, o.AppendSystemPrompt, hasTools(o)))
	}
	return inputDigests, nil
}

// partitionJobs splits jobs into groups that can run concurrently. A job that has a worktree or
// cannot write gets its own group. The others write in place, so those with overlapping
// directories share a group.
func partitionJobs(jobs []plannedTask) (jobGroups [][]plannedTask) {
	inPlace := map[string]bool{}
	for _, j := range jobs {
		if !j.inGit && j.canWrite {
			inPlace[j.dir] = true
		}
	}
	groupByDir := map[string]int{}
	for _, j := range jobs {
		outermostDir := ""
		for dir, previousDir := j.dir, ""; dir != previousDir; dir, previousDir = filepath.Dir(dir), dir {
			if inPlace[dir] {
				outermostDir = dir
			}
		}
		if group, hasGroup := groupByDir[outermostDir]; hasGroup && outermostDir != "" {
			jobGroups[group] = append(jobGroups[group], j)
		} else {
			groupByDir[outermostDir] = len(jobGroups)
			jobGroups = append(jobGroups, []plannedTask{j})
		}
	}
	return jobGroups
}

// getRecordPath returns the default path of the progress record for file and dir. A pipe has no
// stable path, so it is identified by jobs.
func getRecordPath(state, file, dir string, jobs []plannedTask) string {
	var identity any = jobs
	if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
		identity, _ = pathutil.Canonicalize(file)
	}
	return filepath.Join(state, "batches", computeDigest(identity, pathutil.ResolveIfExists(dir))+".jsonl")
}
