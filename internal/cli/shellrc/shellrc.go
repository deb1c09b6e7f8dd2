// Package shellrc contains the command-not-found handlers that send unknown commands
// to errand, and installs them in the shell's startup file.
//
// Each handler passes the command line on stdin, where errand performs no expansion.
// It always returns status 127, because the command did not run.
package shellrc

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/base/suggest"
)

const (
	beginMarker = "# >>> errand shell integration >>>"
	endMarker   = "# <<< errand shell integration <<<"
)

var (
	//go:embed handler.bash
	bashHandler string
	//go:embed handler.zsh
	zshHandler string
	//go:embed handler.fish
	fishHandler string
)

// Names returns the names of the supported shells.
func Names() []string { return []string{"bash", "zsh", "fish"} }

// Shell contains a shell's handler source and the path of the user's startup file.
type Shell struct {
	Name, Handler string
	// File is the startup file. The path is relative if HOME is not set.
	File string
}

// Find returns the Shell for name, which is a shell's name or executable path.
func Find(name string, getenv func(string) string) (Shell, error) {
	home := getenv("HOME")
	name = strings.ToLower(filepath.Base(name))
	switch name {
	case "bash":
		return Shell{name, bashHandler, filepath.Join(home, ".bashrc")}, nil
	case "zsh":
		return Shell{name, zshHandler, filepath.Join(cmp.Or(getenv("ZDOTDIR"), home), ".zshrc")}, nil
	case "fish":
		return Shell{name, fishHandler, filepath.Join(cmp.Or(getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "fish", "config.fish")}, nil
	}
	return Shell{}, fmt.Errorf("unsupported shell %q; %s", name, suggest.FormatHint(name, Names()))
}

// Install appends the handler block to s.File, or updates an existing block in place.
//
// In an existing file, the block is preceded by an extra newline. Uninstall therefore
// needs no record of whether the file existed or ended with a newline.
func (s Shell) Install() (isChanged bool, err error) {
	text, fileExisted, err := s.readStartupFile()
	if err != nil {
		return false, err
	}
	block := beginMarker + "\n" + s.Handler + endMarker + "\n"
	if !fileExisted {
		if err := os.MkdirAll(filepath.Dir(s.File), 0o700); err != nil {
			return false, err
		}
		return true, os.WriteFile(s.File, []byte(block), 0o644)
	}
	textBefore, textAfter, found, err := s.cutHandlerBlock(text)
	if !found {
		textBefore += "\n"
	}
	if err != nil || textBefore+block+textAfter == text {
		return false, err
	}
	return true, s.replaceStartupFile(textBefore + block + textAfter)
}

// Uninstall removes the handler block from s.File, and preserves all other content.
func (s Shell) Uninstall() (isChanged bool, err error) {
	text, _, err := s.readStartupFile()
	if err != nil {
		return false, err
	}
	textBefore, textAfter, found, err := s.cutHandlerBlock(text)
	if !found || err != nil {
		return false, err
	}
	if textBefore == "" && textAfter == "" {
		path, err := filepath.EvalSymlinks(s.File)
		if err != nil {
			return false, err
		}
		return true, os.Remove(path)
	}
	// Keep the extra newline if it is the only separator between two lines.
	if trimmedText := strings.TrimSuffix(textBefore, "\n"); textAfter == "" || trimmedText == "" || strings.HasSuffix(trimmedText, "\n") {
		textBefore = trimmedText
	}
	return true, s.replaceStartupFile(textBefore + textAfter)
}

// readStartupFile returns the contents of s.File without decoding, because they must be written back byte for byte.
func (s Shell) readStartupFile() (text string, exists bool, err error) {
	if !filepath.IsAbs(s.File) {
		return "", false, fmt.Errorf("cannot locate %s; set HOME", s.File)
	}
	data, err := os.ReadFile(s.File)
	if errors.Is(err, fs.ErrNotExist) {
		return "", false, nil
	}
	return string(data), true, err
}

// cutHandlerBlock returns the text before and after the handler block.
func (s Shell) cutHandlerBlock(text string) (textBefore, textAfter string, found bool, err error) {
	start := -1
	offset := 0
	for line := range strings.Lines(text) {
		switch trimmedText := strings.TrimSpace(line); {
		case trimmedText == beginMarker && start < 0:
			start = offset
		case trimmedText == endMarker && start >= 0:
			return text[:start], text[offset+len(line):], true, nil
		}
		offset += len(line)
	}
	if start >= 0 {
		err = fmt.Errorf("%s has the line %q but not %q; remove the handler block manually", s.File, beginMarker, endMarker)
	}
	return text, "", false, err
}

// replaceStartupFile replaces the contents of s.File atomically. If s.File is a symlink, it replaces the target.
func (s Shell) replaceStartupFile(text string) error {
	path, err := filepath.EvalSymlinks(s.File)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() || info.Mode()&0o200 == 0 {
		return fmt.Errorf("%s is not a writable file; run errand shell-integration print and add the output manually", s.File)
	}
	return fileutil.WriteDurable(path, []byte(text), info.Mode())
}
