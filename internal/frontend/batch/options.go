package batch

import (
	"os"
	"path/filepath"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/base/pathutil"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/process"
)

// ResolveOptionPaths returns o with absolute paths and an explicit environment, so that it does not depend on
// a task's directory. It rejects a policy that is a pipe, which only one task could read.
func ResolveOptionPaths(o errand.Options) (_ errand.Options, err error) {
	if o.Env == nil {
		o.Env = os.Environ()
	}
	o.Dir, err = filepath.Abs(newPathBase(o).Dir)
	if err != nil {
		return o, err
	}
	base := newPathBase(o)
	o.AddDirs = base.ExpandAll(o.AddDirs)
	o.Settings = config.MapPaths(o.Settings, base.Expand)
	o.MCPConfig = config.MapPaths(o.MCPConfig, base.Expand)
	if o.Policy != "" {
		o.Policy = base.Expand(o.Policy)
	}
	if err := fileutil.RejectPipes(o.Policy); err != nil {
		return o, agent.Fail(agent.BadUsage, "%v", err)
	}
	return o, nil
}

func newPathBase(o errand.Options) pathutil.Base {
	return pathutil.NewBase(o.Dir, func(name string) string { return process.Getenv(o.Env, name) })
}
