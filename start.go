package errand

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/config/project"
	"github.com/errand/errand/internal/git"
	"github.com/errand/errand/internal/governance"
	"github.com/errand/errand/internal/governance/approval"
	"github.com/errand/errand/internal/governance/memory"
	"github.com/errand/errand/internal/model/replay"
	"github.com/errand/errand/internal/model/selection"
	"github.com/errand/errand/internal/session"
	"github.com/errand/errand/internal/shellanalysis"
	"github.com/errand/errand/internal/workspace"
	"github.com/errand/errand/internal/workspace/snapshot"
	"github.com/errand/errand/internal/workspace/worktree"
	"github.com/errand/errand/permission"
)

// agentServices holds the components that all conversations and prompts of an agent share.
// It is read-only; each component owns its state.
type agentServices struct {
	projectScope
	config  *resolvedConfig
	role    agentRole
	owner   ownerInfo
	events  *eventStream
	budget  *agent.Budget
	backoff *agent.Backoff
	session *session.Manager
	replies replySource
	models  *selection.Set
	// recorder is nil without Options.Record.
	recorder *replay.Recorder
	tools    *toolSet
	hooks    *hook.Runner
	tracker  *workspace.Tracker
}

// projectScope holds the components that decide whether a call is permitted.
type projectScope struct {
	environment *workspace.Environment
	enforcer    *governance.Enforcer
	project     *project.Project
	// mainDefinition is the definition that Options.Agent names, or an empty one.
	mainDefinition *project.Agent
}

// agentRole abstracts the differences between a caller's agent ([primaryRole]) and one of its
// attempts ([attemptRole]). Each method receives what a standalone agent would use.
type agentRole interface {
	selectOwner(ownInfo ownerInfo) ownerInfo
	selectCopyGate(newGate func() *permission.Gate) *permission.Gate
	selectTree(worktree *workspace.Copy) workspace.Tree
	selectReplySource(openSource func() (replySource, error)) (replySource, error)
	warnsAboutTampering() bool
}

// ownerInfo describes the agent that the caller started, whose session and files outlive its attempts.
type ownerInfo struct {
	sessionID, scratchDir, patchPath string
}

type primaryRole struct{}

func (primaryRole) selectOwner(ownInfo ownerInfo) ownerInfo { return ownInfo }

func (primaryRole) selectCopyGate(newGate func() *permission.Gate) *permission.Gate { return newGate() }

func (primaryRole) selectTree(worktree *workspace.Copy) workspace.Tree {
	return workspace.BranchCopy{Copy: worktree}
}

func (primaryRole) selectReplySource(openSource func() (replySource, error)) (replySource, error) {
	return openSource()
}

func (primaryRole) warnsAboutTampering() bool { return true }

// closerStack releases resources in the reverse order of their acquisition.
type closerStack []func() error

func (s *closerStack) pushCloser(closer func() error) { *s = append(*s, closer) }

func (s *closerStack) closeAll() (err error) {
	for _, closer := range slices.Backward(*s) {
		err = errors.Join(err, closer())
	}
	return err
}

// startAgent creates an agent and fires its SessionStart hooks. On failure, it releases all resources.
func startAgent(ctx context.Context, c *resolvedConfig, role agentRole) (_ *Agent, err error) {
	o := &c.options
	events := newEventStream(c)
	closers := &closerStack{}
	budget := agent.NewBudget(o.Budget, c.settings.Budget.ToBudgetLimits(o.MaxCost, o.MaxTime))
	ctx, releaseContext := budget.Bound(ctx)
	defer releaseContext()
	defer func() {
		if err != nil {
			failure := agent.FailureOf(ctx, err)
			_ = closers.closeAll() // report the first error
			err = events.maskFailure(failure)
		}
	}()

	if err := validateForStart(c); err != nil {
		return nil, err
	}
	services, err := openServices(ctx, c, role, events, budget, closers)
	if err != nil {
		return nil, err
	}
	mainConversation := newMainConversation(services)
	closers.pushCloser(func() error {
		_, _ = mainConversation.hooks.Fire(context.WithoutCancel(ctx), hook.Input{Event: hook.SessionEnd, Reason: "other"})
		return nil
	})
	if err := mainConversation.fireSessionStart(ctx); err != nil {
		return nil, err
	}
	var runner promptRunner = singleRunner{}
	if o.Attempts > 1 {
		runner = attemptRunner{count: o.Attempts}
	}
	return &Agent{services: services, mainConversation: mainConversation, runner: runner, closeOnce: sync.OnceValue(closers.closeAll)}, nil
}

// openServices constructs the components in dependency order, with fast failures first and
// child processes last. It adds what must be closed to closers, even if it fails.
func openServices(ctx context.Context, origin *resolvedConfig, role agentRole, events *eventStream, budget *agent.Budget, closers *closerStack) (*agentServices, error) {
	sessionManager, err := openSession(origin, events.emitWarning)
	if err != nil {
		return nil, err
	}
	closers.pushCloser(sessionManager.Close)
	storage := workspace.NewStorage(origin.options.Env)
	closers.pushCloser(storage.Close)
	patchPath, err := reservePatchFile(&origin.options)
	if err != nil {
		return nil, err
	}
	owner := role.selectOwner(ownerInfo{sessionID: sessionManager.ID(), scratchDir: storage.ScratchDir(), patchPath: patchPath})

	tree, c, err := openTree(ctx, origin, role, sessionManager, storage, owner, events.emitWarning, closers)
	if err != nil {
		return nil, err
	}
	scope, err := openProjectScope(ctx, c, storage, owner.sessionID, events, closers)
	if err != nil {
		return nil, err
	}
	environment := scope.environment
	replies, err := role.selectReplySource(func() (replySource, error) {
		if c.replayPath != "" {
			return openReplaySource(c, environment.TempPath)
		}
		return openLiveSource(ctx, c, scope, sessionManager.LastModel(), budget, events, closers)
	})
	if err != nil {
		return nil, err
	}
	models := replies.getModels()
	recorder, err := openRecorder(c, models, environment.TempPath, events, closers)
	if err != nil {
		return nil, err
	}
	if err := sessionManager.Begin(session.Run{Cwd: c.originDir, Model: models.Main.Name, Intent: c.options.Intent}); err != nil {
		return nil, err
	}
	events.setSession(sessionManager)
	toolset, err := openToolSet(ctx, c, scope, models, events.emitWarning, closers)
	if err != nil {
		return nil, err
	}
	hooks, err := hook.New(hook.Options{
		Hooks: c.settings.Hooks.With(c.options.Hooks), Launcher: environment.Host, ProjectDir: c.settings.Root, OnReport: events.emitHookReport,
	})
	if err != nil {
		return nil, newConfigError(err)
	}

	trackerConfig := workspace.TrackerConfig{
		Tree: tree, Environment: environment, Storage: storage, Root: c.settings.Root, InGit: c.settings.InGit, Env: c.options.Env,
		SessionID: sessionManager.ID(), ScratchDir: owner.scratchDir, PatchPath: patchPath, Warn: events.emitWarning,
		ListExcluded: func() []string {
			return listOwnPaths(c, tree, owner.patchPath, storage.ScratchDir(), environment.TempPath)
		},
		MayWriteUndeclared: func() bool { return len(c.options.CustomTools) > 0 || toolset.lspServers.HasStarted() },
	}
	if sessionManager.Session().Path != "" { // undo needs a saved session
		trackerConfig.StateDir = c.settings.Dirs.State
	}
	return &agentServices{
		projectScope: scope, config: c, role: role, owner: owner, events: events,
		budget: budget, backoff: cmp.Or(c.options.Backoff, &agent.Backoff{}),
		session: sessionManager, replies: replies, models: models, recorder: recorder,
		tools: toolset, hooks: hooks, tracker: workspace.NewTracker(trackerConfig),
	}, nil
}

func openSession(c *resolvedConfig, emitWarning func(string)) (*session.Manager, error) {
	o := &c.options
	return session.OpenManager(session.ManagerConfig{
		Store: session.Store{Dir: c.settings.Dirs.State}, Dir: o.Dir, ExpandPath: o.expandPath,
		Continue: o.Continue, Resume: o.Resume, Fork: o.Fork, NewID: c.newSessionID, InMemory: o.NoSessionPersistence, Warn: emitWarning,
	})
}

// reservePatchFile returns the absolute path for Options.Patch, or "" if that is not set.
func reservePatchFile(o *Options) (string, error) {
	if o.Patch == "" {
		return "", nil
	}
	path, err := snapshot.ReserveOutput(o.expandPath(o.Patch))
	if err != nil {
		return "", newUsageError("--patch: %v", err)
	}
	return path, nil
}

// openTree returns the tree that the agent modifies, and the configuration for that tree. With
// Options.Worktree, the settings and the trust decision still come from the user's tree.
func openTree(ctx context.Context, c *resolvedConfig, role agentRole, sessionManager *session.Manager, storage *workspace.Storage, owner ownerInfo, emitWarning func(string), closers *closerStack) (workspace.Tree, *resolvedConfig, error) {
	root := c.settings.Root
	branch := worktree.FormatBranchName(sessionManager.ID())
	if !c.options.Worktree {
		repo := git.Repo{Root: root}
		if sessionManager.IsResumed() && c.settings.InGit && repo.HasLooseBranch(branch) && repo.Branch() != branch {
			emitWarning("this session's changes are on the branch " + branch + "; add --worktree to resume on that branch")
		}
		return workspace.InPlace{}, c, nil
	}
	gate := role.selectCopyGate(func() *permission.Gate { return permission.New(c.newGateConfig([]string{root})) })
	copyConfig := workspace.CopyConfig{
		Root: root, Dir: c.options.Dir, Branch: branch, CacheDir: c.settings.Dirs.Cache, Storage: storage, Warn: emitWarning,
		IsHidden: gate.IsHidden, Skip: listOwnPaths(c, workspace.InPlace{}, owner.patchPath, storage.ScratchDir()),
	}
	if sourceID := sessionManager.ReadForkSourceID(); sourceID != "" {
		copyConfig.ForkOf = worktree.FormatBranchName(sourceID)
	}
	createdTree, err := workspace.CreateCopy(ctx, copyConfig)
	if err != nil {
		return nil, nil, err
	}
	closers.pushCloser(createdTree.Close)
	relocatedConfig := c.relocateToWorktree(createdTree)
	return role.selectTree(createdTree), relocatedConfig, os.MkdirAll(relocatedConfig.options.Dir, 0o777)
}

// listOwnPaths returns extraPaths and errand's other files, which are excluded from snapshots
// and worktrees even if they are inside tree.
func listOwnPaths(c *resolvedConfig, tree workspace.Tree, extraPaths ...string) []string {
	dirs := c.settings.Dirs
	paths := slices.Concat(extraPaths, []string{
		dirs.State, c.recordPath, filepath.Join(c.originRoot, approval.Dir), filepath.Join(c.originRoot, memory.ProposalsDir),
	})
	if dirs.Cache != "" {
		paths = append(paths, dirs.Cache, worktree.GetTreesDir(dirs.Cache))
	}
	if !tree.IsCopy() { // stdout and stderr cannot be redirected into a worktree
		paths = append(paths, snapshot.ListOpenOutputs()...)
	}
	return slices.DeleteFunc(paths, isBlank)
}

// openProjectScope opens the environment, starts the policy enforcer and loads the project.
// sessionID identifies the saved session, to which approvals and file locks belong.
func openProjectScope(ctx context.Context, c *resolvedConfig, storage *workspace.Storage, sessionID string, events *eventStream, closers *closerStack) (projectScope, error) {
	o := &c.options
	environment, err := workspace.OpenEnvironment(c.newEnvironmentConfig(events.emitWarning))
	if err != nil {
		return projectScope{}, err
	}
	closers.pushCloser(environment.Close)
	events.setMasker(environment.Masker)

	enforcer, err := governance.Start(ctx, governance.Config{
		Policy: c.policy, Intent: o.Intent, Checks: o.Checks, Interactive: o.Attended && o.CanUseTool != nil,
		Origin: c.originRoot, Tree: c.settings.Root, Roots: environment.Roots, StateDir: c.settings.Dirs.State,
		Shell: shellanalysis.Env{Dir: o.Dir, Home: c.settings.Dirs.Home, TempDir: environment.TempPath},
		Gate:  environment.RootGate, Masker: environment.Masker, Git: storage.GitHost, PermitEdits: environment.AllowProtectedChanges,
		Session: func() string { return sessionID }, Warn: events.emitWarning,
	})
	if err != nil {
		return projectScope{}, err
	}
	closers.pushCloser(enforcer.Close)

	loadedProject := c.loadProject(environment.RootGate.IsHidden, events.emitWarning)
	definition, err := c.resolveMainDefinition(loadedProject)
	if err != nil {
		return projectScope{}, err
	}
	if o.Agent != "" {
		// Unlike a subagent's, these allow rules apply, because the caller selected the definition.
		environment.RootGate.AddRules(permission.Allow, definition.Limits.Allow...)
		environment.RestrictMainGate(definition.Limits)
	}
	return projectScope{environment: environment, enforcer: enforcer, project: loadedProject, mainDefinition: definition}, nil
}

// Judge returns the decision that the policy, the rules and the permission mode of options make
// for call, which is written like a rule, as in "Read(.env)", or as a shell command. It needs no
// model and runs no command, so hooks do not affect the decision.
func Judge(ctx context.Context, call string, options Options) (_ permission.Decision, err error) {
	// Override the options that could prevent start-up but do not affect the decision.
	options.Intent = "judging"
	options.Checks = []string{}
	options.Attempts = 0
	options.Patch = ""
	options.Record = ""
	setup, err := Prepare(options)
	if err != nil {
		return permission.Decision{}, err
	}
	storage := workspace.NewStorage(setup.config.options.Env)
	closers := &closerStack{storage.Close}
	defer func() { err = errors.Join(err, closers.closeAll()) }()
	scope, err := openProjectScope(ctx, setup.config, storage, "", newEventStream(setup.config), closers)
	if err != nil {
		return permission.Decision{}, agent.FailureOf(ctx, err)
	}
	gate := scope.environment.MainGate()
	name, accesses, err := gate.ParseCall(call)
	if err != nil {
		return permission.Decision{}, newUsageError("%v", err)
	}
	return scope.enforcer.ExplainDecision(governance.Call{Tool: name, Accesses: accesses, Decision: gate.Evaluate(name, accesses)}), nil
}
