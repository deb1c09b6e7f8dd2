package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// releaseDir contains the files that commit 609b816 wrote; see testdata/compat/generate.sh.
const releaseDir = "testdata/compat/609b816/"

func init() {
	scriptCommands["restore"] = func(s *scriptState, args []string) {
		s.restoreReleaseFiles(s.requireSingleArg(args, "restore NAME"))
	}
}

// restoreReleaseFiles copies the home and work directories of the fixture name to f.homeDir and f.workDir.
func (f *fixture) restoreReleaseFiles(name string) {
	relocator := newRelocator(f.workDir)
	files := os.DirFS(releaseDir + name)
	f.requireNoError(fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, path)
		if err != nil {
			return err
		}
		target, inWorkspace := strings.CutPrefix(path, "work/")
		if !inWorkspace {
			target = "~" + strings.TrimPrefix(path, "home")
		}
		f.writeFile(relocator.Replace(target), relocator.Replace(string(content)))
		return nil
	}))
}

// newRelocator returns a replacer from the workspace path in the fixtures to workDir, and
// likewise for the digests of that path. It computes them as commit 609b816 did, without
// product code, so a change to how errand computes a stored name fails the tests.
func newRelocator(workDir string) *strings.Replacer {
	const originalDir = "/tmp/errand-compat/work"
	pairs := []string{originalDir, workDir}
	for _, digest := range []struct {
		input  string
		length int
	}{
		{`DIR`, 32},                       // trust record name
		{`DIR`, 16},                       // session index name
		{`["DIR/tasks.jsonl","DIR"]`, 16}, // batch record name
		{`[{"id":"a","prompt":"do alpha","check":["true"]},"DIR",null,"","",false]`, 16}, // batch job keys
		{`[{"id":"b","prompt":"do beta"},"DIR",null,"","",false]`, 16},
	} {
		for _, dir := range []string{originalDir, workDir} {
			sum := sha256.Sum256([]byte(strings.ReplaceAll(digest.input, "DIR", dir)))
			pairs = append(pairs, fmt.Sprintf("%x", sum[:digest.length]))
		}
	}
	return strings.NewReplacer(pairs...)
}
