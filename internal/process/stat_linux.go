package process

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"
)

const statFieldPPID, statFieldPGID = 4, 5

// IsDescendant reports whether the process or thread id is a descendant of this process.
func IsDescendant(id int) bool {
	for id > 1 {
		id = int(readStat(strconv.Itoa(id)).getField(statFieldPPID))
		if id == os.Getpid() {
			return true
		}
	}
	return false
}

// DescendantGroups returns the process group IDs of this process's descendants, excluding this
// process's own group.
func DescendantGroups() map[int]bool {
	type processInfo struct{ pid, group int }
	children := map[int][]processInfo{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			stat := readStat(entry.Name())
			parent := int(stat.getField(statFieldPPID))
			children[parent] = append(children[parent], processInfo{pid, int(stat.getField(statFieldPGID))})
		}
	}
	groups := map[int]bool{}
	for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		if next := queue[0]; next.group > 1 && next.group != syscall.Getpgrp() {
			groups[next.group] = true
		}
		queue = append(queue, children[queue[0].pid]...)
	}
	return groups
}

// procStat contains the fields of /proc/PID/stat that follow the command name. It is empty if the
// process does not exist.
type procStat []string

func readStat(pid string) procStat {
	data, _ := os.ReadFile("/proc/" + pid + "/stat")
	return strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
}

// getField returns the field with the given number in proc_pid_stat(5), or 0 if it is missing.
func (s procStat) getField(fieldNumber int) int64 {
	if fieldNumber-3 >= len(s) {
		return 0
	}
	value, _ := strconv.ParseInt(s[fieldNumber-3], 10, 64)
	return value
}
