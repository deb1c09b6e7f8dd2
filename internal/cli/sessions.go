package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/session"
	"github.com/errand/errand/internal/workspace/snapshot"
)

// sessionCommands contains the state shared by "errand undo" and the subcommands of "errand sessions".
type sessionCommands struct {
	*app
	cwd string
}

func (a *app) newSessionsCommand() *cobra.Command {
	s := &sessionCommands{app: a}
	cmd := s.newListCommand("sessions [COMMAND]", "List, show, export, import and remove sessions")
	listCommand := s.newListCommand("list", "List this directory's sessions, newest first")
	listCommand.Aliases = []string{"ls"}
	cmd.AddCommand(listCommand, s.newShowCommand(),
		s.newCommand("export [ID]", "Write a session's file to stdout (default: this directory's latest)", cobra.MaximumNArgs(1), s.exportSession),
		s.newCommand("import FILE", "Add an exported session as this directory's latest; - is stdin", cobra.ExactArgs(1), s.importSession),
		s.newCommand("rm ID...", "Remove sessions", cobra.MinimumNArgs(1), s.removeSessions),
	)
	return cmd
}

func (s *sessionCommands) newCommand(usageLine, summary string, args cobra.PositionalArgs, runCommand func(session.Store, []string) error) *cobra.Command {
	cmd := &cobra.Command{Use: usageLine, Short: summary, Args: args, RunE: func(_ *cobra.Command, args []string) (err error) {
		s.cwd, err = s.resolveWorkingDir()
		if err != nil {
			return err
		}
		err = runCommand(session.Store{Dir: s.getUserDirs().State}, args)
		if errors.Is(err, session.ErrNotFound) || errors.Is(err, session.ErrInvalidID) || errors.Is(err, fs.ErrNotExist) {
			return newUsageError("%v", err)
		}
		return err
	}}
	s.addFlags(cmd, "cwd")
	if strings.Contains(usageLine, "ID") {
		cmd.ValidArgsFunction = s.completeSessions
	}
	return cmd
}

func (s *sessionCommands) newListCommand(usageLine, summary string) *cobra.Command {
	var includeAllDirs, asJSON bool
	limit := 50
	cmd := s.newCommand(usageLine, summary, cobra.NoArgs, func(store session.Store, _ []string) error {
		dir := s.cwd
		if includeAllDirs {
			dir = ""
		}
		found, err := store.List(dir, limit)
		switch {
		case err != nil:
			return err
		case limit > 0 && len(found) == limit:
			s.console.Warn(fmt.Sprintf("showing the newest %d sessions; --limit 0 lists all", limit))
		case len(found) == 0 && !includeAllDirs:
			s.console.Warn("no sessions in this directory; --all lists the sessions of every directory")
		}
		if asJSON {
			return s.printJSON(append([]session.Summary{}, found...))
		}
		return writeSummaries(s.stdout, found, includeAllDirs)
	})
	addLocalFlags(cmd, []flagDef{
		{"all", "a", "", "List the sessions of every directory", bindBool(&includeAllDirs)},
		{"limit", "n", "N", "Maximum number of sessions to list (default 50); 0 lists all", bindParsed(&limit, parseNonNegativeInt)},
		{"json", "", "", "Print a JSON array", bindBool(&asJSON)},
	})
	return cmd
}

func writeSummaries(w io.Writer, found []session.Summary, withDir bool) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	writeRow := func(dir, title string, cells ...string) {
		if withDir {
			cells = append(cells, dir)
		}
		for i, cell := range cells {
			cells[i] = sanitize.Line(cell, 200)
		}
		fmt.Fprintln(table, sanitize.Log(strings.Join(append(cells, sanitize.Line(title, 60)), "\t")))
	}
	if len(found) > 0 {
		writeRow("DIRECTORY", "PROMPT", "ID", "UPDATED", "STATUS", "TURNS", "COST")
	}
	for _, s := range found {
		writeRow(s.Cwd, s.Title, s.ID, s.Updated.Local().Format("2006-01-02 15:04"), s.Status, fmt.Sprint(s.Turns), session.FormatCost(s.CostUSD))
	}
	return table.Flush()
}

func (s *sessionCommands) newShowCommand() *cobra.Command {
	writeReport := (*session.Log).WriteText
	cmd := s.newCommand("show [ID|FILE]", "Render a session (default: this directory's latest)", cobra.MaximumNArgs(1), func(store session.Store, args []string) error {
		log, err := s.readSession(store, args)
		if err != nil {
			return err
		}
		return writeReport(log, s.stdout)
	})
	cmd.Example = "  errand sessions show --format html > report.html\n  errand sessions show --format markdown >> \"$GITHUB_STEP_SUMMARY\""
	formats := bindMapping(&writeReport, []string{"text", "markdown", "md", "html"}, writeReport, (*session.Log).WriteMarkdown, (*session.Log).WriteMarkdown, (*session.Log).WriteHTML)
	addLocalFlags(cmd, []flagDef{{"format", "", "FORMAT", "Output format: text (default), markdown or html", formats}})
	return cmd
}

func (s *sessionCommands) readSession(store session.Store, args []string) (*session.Log, error) {
	switch {
	case len(args) == 0:
		latestRef, err := store.Latest(s.cwd)
		if err != nil {
			return nil, err
		}
		return store.Read(latestRef)
	case args[0] == "-":
		return session.Decode("stdin", s.stdin)
	}
	path := s.flags.resolvePath(args[0])
	if info, err := os.Stat(path); err != nil || info.IsDir() || store.Has(args[0]) {
		return store.Read(args[0]) // An ID takes precedence, because a run could have created a file with that name.
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return session.Decode(args[0], file) // Unlike store.Read, Decode supports pipes.
}

func (s *sessionCommands) exportSession(store session.Store, args []string) error {
	log, err := s.readSession(store, args)
	if err != nil {
		return err
	}
	return log.Export(s.stdout)
}

func (s *sessionCommands) importSession(store session.Store, args []string) error {
	log, err := s.readSession(store, args)
	if err == nil {
		err = store.Import(log, s.cwd)
	}
	if err == nil {
		_, err = fmt.Fprintln(s.stdout, log.ID)
	}
	return err
}

func (s *sessionCommands) removeSessions(store session.Store, ids []string) (failures error) {
	for _, prefix := range ids {
		id, err := store.Remove(prefix)
		if err == nil {
			err = os.RemoveAll(snapshot.GetStoreDir(store.Dir, id))
		}
		if err == nil {
			_, err = fmt.Fprintln(s.stdout, "Removed", id)
		}
		failures = errors.Join(failures, err)
	}
	return failures
}
