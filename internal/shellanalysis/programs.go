package shellanalysis

import (
	"slices"
	"strings"
)

// utilitySpec describes how a program interprets its arguments. Option lists are
// space-separated.
type utilitySpec struct {
	effect Effect
	// accessKind is how the operands are accessed. noFiles is set if they are not files.
	accessKind Use
	noFiles    bool
	// hasLeadingOperand is set when the first operand is a pattern or a program,
	// unless an option in leadingOperandOptions supplies that instead.
	hasLeadingOperand     bool
	leadingOperandOptions string
	// defaultsToCwd is set when the default operand is the working directory.
	defaultsToCwd bool
	// recursiveOptions lists the options that enable recursion, or is alwaysRecursive.
	recursiveOptions string

	valueOptions    string // options that take a non-file value
	twoValueOptions string // options that take two non-file values
	inputOptions    string // options that take an input file
	outputOptions   string // options that take an output file
	commandOptions  string // options that take a command
	unsafeOptions   string // options with other side effects
}

const alwaysRecursive = "always"

// lookupUtility returns the description of the named program, and whether it is known.
func lookupUtility(name string) (utilitySpec, bool) {
	var u utilitySpec
	switch name {
	case "echo", "printf", "true", "false", "pwd", "test", "[", "sleep", "seq", "expr", "yes", "tr", "basename", "dirname",
		"uname", "arch", "whoami", "id", "groups", "nproc", "uptime", "free", "which", "whereis", "printenv", "locale", "getconf", "tty":
		u = utilitySpec{noFiles: true}
	case "date":
		u = utilitySpec{noFiles: true, valueOptions: "-d -r --date --reference", inputOptions: "-f --file", unsafeOptions: "-s --set"}
	case "hostname":
		u = utilitySpec{noFiles: true, unsafeOptions: "-F -b --file --boot"}

	case "ls":
		u = utilitySpec{accessKind: List, defaultsToCwd: true, valueOptions: "-I -w --ignore"}
	case "stat", "readlink", "realpath", "df":
		u = utilitySpec{accessKind: List, valueOptions: "-c --format --printf"}
	case "du":
		u = utilitySpec{accessKind: List, defaultsToCwd: true, valueOptions: "-d -B -t --max-depth --exclude", inputOptions: "-X --exclude-from --files0-from"}
	case "tree":
		u = utilitySpec{accessKind: List, defaultsToCwd: true, unsafeOptions: "-o -R --fromfile"}

	case "cat", "tac", "rev", "zcat", "bzcat", "xzcat", "comm", "cmp", "expand", "unexpand", "strings", "hexdump", "nl",
		"md5sum", "sha1sum", "sha256sum", "sha512sum", "shasum", "cksum", "b2sum", "md5":
		u = utilitySpec{accessKind: Read}
	case "head", "tail":
		u = utilitySpec{accessKind: Read, valueOptions: "-n -c --lines --bytes"}
	case "wc":
		u = utilitySpec{accessKind: Read, inputOptions: "--files0-from"}
	case "cut":
		u = utilitySpec{accessKind: Read, valueOptions: "-d -f -c -b --delimiter --fields"}
	case "paste":
		u = utilitySpec{accessKind: Read, valueOptions: "-d --delimiters"}
	case "column":
		u = utilitySpec{accessKind: Read, valueOptions: "-s -c -o"}
	case "join":
		u = utilitySpec{accessKind: Read, valueOptions: "-t -1 -2 -j -o -e -a -v"}
	case "fold", "fmt":
		u = utilitySpec{accessKind: Read, valueOptions: "-w"}
	case "od":
		u = utilitySpec{accessKind: Read, valueOptions: "-A -t -N -j"}
	case "file":
		u = utilitySpec{accessKind: Read, inputOptions: "-f -m --files-from --magic-file", unsafeOptions: "-C --compile"}
	case "base64", "base32":
		u = utilitySpec{accessKind: Read, valueOptions: "-w --wrap", outputOptions: "-o --output"}
	case "uniq":
		u = utilitySpec{accessKind: Read, valueOptions: "-f -s -w --skip-fields --skip-chars --check-chars"}
	case "xxd":
		u = utilitySpec{accessKind: Read, valueOptions: "-l -s -c -g"}
	case "diff":
		u = utilitySpec{accessKind: Read, recursiveOptions: alwaysRecursive, valueOptions: "-x -I -U --exclude --label", inputOptions: "-X --exclude-from --from-file --to-file"}
	case "sort":
		u = utilitySpec{
			accessKind: Read, valueOptions: "-k -t -S --key --field-separator", inputOptions: "--files0-from --random-source",
			outputOptions: "-o --output", commandOptions: "--compress-program", unsafeOptions: "-T --temporary-directory",
		}
	case "grep", "egrep", "fgrep":
		u = utilitySpec{
			accessKind: Read, hasLeadingOperand: true, leadingOperandOptions: "-e -f --regexp --file", recursiveOptions: "-r -R -d --recursive --dereference-recursive --directories",
			valueOptions: "-e -m -A -B -C -d -D --regexp --max-count --context --after-context --before-context --include --exclude --exclude-dir",
			inputOptions: "-f --file --exclude-from",
		}
	case "rg":
		u = utilitySpec{
			accessKind: Read, hasLeadingOperand: true, leadingOperandOptions: "-e -f --regexp --file --files", recursiveOptions: alwaysRecursive,
			valueOptions: "-e -m -A -B -C -g -t -T -r -j -M -E -d --regexp --glob --iglob --type --type-not --replace --max-count --max-depth --context --sort --color",
			inputOptions: "-f --file --ignore-file", commandOptions: "--pre --hostname-bin",
		}
	case "jq":
		u = utilitySpec{accessKind: Read, hasLeadingOperand: true, leadingOperandOptions: "-f --from-file", valueOptions: "--indent", twoValueOptions: "--arg --argjson"}
	case "sed", "gsed":
		u = utilitySpec{accessKind: Read, hasLeadingOperand: true, leadingOperandOptions: "-e -f --expression --file", valueOptions: "-e -l --expression", inputOptions: "-f --file"}
	case "awk", "gawk", "mawk", "nawk":
		u = utilitySpec{accessKind: Read, hasLeadingOperand: true, leadingOperandOptions: "-f --file", valueOptions: "-F -v", inputOptions: "-f --file"}

	case "tee":
		u = utilitySpec{effect: EditsFiles, accessKind: Write}
	case "touch":
		u = utilitySpec{effect: EditsFiles, accessKind: Write, valueOptions: "-d -t -r --date --reference"}
	case "mkdir":
		u = utilitySpec{effect: EditsFiles, accessKind: Write, valueOptions: "-m --mode"}
	case "truncate":
		u = utilitySpec{effect: EditsFiles, accessKind: Write, valueOptions: "-s -r --size --reference"}
	case "rm", "unlink", "rmdir":
		u = utilitySpec{effect: EditsFiles, accessKind: Remove, recursiveOptions: "-r -R --recursive"}
	case "cp", "mv":
		u = utilitySpec{effect: EditsFiles, noFiles: true, valueOptions: "-t --target-directory", unsafeOptions: "-s -l -b -S --symbolic-link --link --backup --suffix --parents"}
	case "ln", "install", "rsync":
		u = utilitySpec{effect: ArbitraryEffects, noFiles: true, valueOptions: "-m --mode --target-directory --exclude --include"}
	case "chmod", "chown", "chgrp":
		u = utilitySpec{effect: ArbitraryEffects, accessKind: Write, hasLeadingOperand: true, leadingOperandOptions: "-x -w -r --reference"}
	case "shred":
		u = utilitySpec{effect: ArbitraryEffects, accessKind: Write, valueOptions: "-n -s"}

	case "less", "more", "bat", "iconv", "gzip", "bzip2", "xz", "zstd", "split":
		u = utilitySpec{effect: ArbitraryEffects, accessKind: Read}
	case "curl":
		u = utilitySpec{effect: ArbitraryEffects, valueOptions: "-H -X -d -u -A -w", inputOptions: "-T -K --upload-file --config", outputOptions: "-o --output"}
	case "wget":
		u = utilitySpec{effect: ArbitraryEffects, inputOptions: "-i --input-file --post-file", outputOptions: "-O --output-document"}
	case "tar":
		u = utilitySpec{effect: ArbitraryEffects, valueOptions: "-f -C", commandOptions: "-I --use-compress-program --to-command"}
	default:
		return utilitySpec{effect: ArbitraryEffects}, false
	}
	return u, true
}

func isVersionQuery(name, arg string) bool {
	return name == "go" && (arg == "version" || arg == "env") ||
		arg == "--version" && isInList(name, "git node npm python python3 pip pip3 ruby perl rustc cargo gcc cc clang make cmake bash java")
}

// isInterpreter reports whether the named program executes code from stdin
// when it has no script argument.
func isInterpreter(name string) bool {
	return isInList(strings.TrimRight(name, "0123456789."), "python perl ruby node php lua fish csh tcsh pwsh")
}

// describeDanger returns the Command.Danger of a program that always requires approval, or "".
func describeDanger(name string, args []string) string {
	switch name {
	case "sudo", "su", "doas", "pkexec", "runuser", "sudoedit", "chroot", "nsenter", "setcap", "visudo",
		"passwd", "chpasswd", "useradd", "userdel", "usermod":
		return "requires or grants privileges"
	case "chmod":
		if slices.ContainsFunc(args, isSetID) {
			return "requires or grants privileges"
		}
	case "mkfs", "mke2fs", "mkswap", "fdisk", "sfdisk", "gdisk", "sgdisk", "parted", "wipefs", "blkdiscard", "hdparm",
		"mount", "umount", "losetup", "swapon", "swapoff", "cryptsetup", "mknod", "diskutil":
		return "modifies disks or devices"
	case "shutdown", "reboot", "halt", "poweroff", "insmod", "rmmod", "modprobe", "iptables", "ip6tables", "nft":
		return "modifies the system"
	case "systemctl", "launchctl", "crontab":
		if !slices.ContainsFunc(args, func(arg string) bool { return isInList(arg, "-l status show cat list list-units is-active is-enabled") }) {
			return "modifies the system"
		}
	case "git-push":
		return "publishes commits"
	}
	if strings.HasPrefix(name, "mkfs.") {
		return "modifies disks or devices"
	}
	return ""
}

func isSetID(mode string) bool {
	if len(mode) == 4 && isNumber(mode) {
		return mode[0] >= '2'
	}
	return strings.Trim(mode, "ugoa+=,rwxst") == "" && strings.ContainsAny(mode, "+=") && strings.Contains(mode, "s")
}
