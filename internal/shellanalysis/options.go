package shellanalysis

import "strings"

// parsedArgs holds a command's arguments, parsed by getopt's rules.
type parsedArgs struct {
	options  []parsedOption
	operands []string
	// afterTerminator lists the operands after "--" that have option syntax. They
	// are options if that "--" is actually the value of an unlisted option.
	afterTerminator []parsedOption
	// hasUnknown is set when an unknown word could expand to any option.
	hasUnknown bool
}

type parsedOption struct{ name, value string }

// parseOptions splits args into options and operands. valueOptions lists the options
// that take a value. If stopAtOperand is set, parsing ends at the first operand.
func parseOptions(args []string, valueOptions string, stopAtOperand bool) (o parsedArgs) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		o.hasUnknown = o.hasUnknown || mayBeOption(arg)
		consumeArg := func() string {
			i++
			if i >= len(args) {
				return ""
			}
			o.hasUnknown = o.hasUnknown || maySplit(args[i])
			return args[i]
		}
		switch {
		case arg == "--":
			o.operands = append(o.operands, args[i+1:]...)
			for _, operand := range args[i+1:] {
				if !stopAtOperand {
					o.afterTerminator = append(o.afterTerminator, parseOptions([]string{operand}, valueOptions, true).options...)
				}
			}
			return o
		case strings.HasPrefix(arg, "--"):
			name, value, hasAttachedValue := strings.Cut(arg, "=")
			if !hasAttachedValue && isInList(name, valueOptions) {
				value = consumeArg()
			}
			o.options = append(o.options, parsedOption{name, value})
		case len(arg) > 1 && arg[0] == '-':
			o.parseShortOptions(arg[1:], valueOptions, consumeArg)
		case stopAtOperand:
			o.operands = args[i:]
			return o
		default:
			o.operands = append(o.operands, arg)
		}
	}
	return o
}

func (o *parsedArgs) parseShortOptions(letters, valueOptions string, consumeArg func() string) {
	for i := range len(letters) {
		shortOption := parsedOption{name: "-" + letters[i:i+1]}
		if isInList(shortOption.name, valueOptions) {
			shortOption.value = letters[i+1:]
			if shortOption.value == "" {
				shortOption.value = consumeArg()
			}
			o.options = append(o.options, shortOption)
			return
		}
		o.options = append(o.options, shortOption)
	}
}

// matchesAny reports whether the option is in optionNames, or is an abbreviation of an entry.
func (p parsedOption) matchesAny(optionNames string) bool {
	return containsEntryFunc(optionNames, func(name string) bool {
		return name == p.name || len(p.name) > 2 && strings.HasPrefix(name, p.name)
	})
}

func (o parsedArgs) hasOption(optionNames string) bool {
	for _, option := range o.options {
		if option.matchesAny(optionNames) {
			return true
		}
	}
	return false
}

// mayHaveOption reports whether any option in optionNames could be present. Use it for options with side effects.
func (o parsedArgs) mayHaveOption(optionNames string) bool {
	return optionNames != "" && (o.hasUnknown || o.hasOption(optionNames) || parsedArgs{options: o.afterTerminator}.hasOption(optionNames))
}

// hasOnlyOptions reports whether every option is known and is in optionNames.
func (o parsedArgs) hasOnlyOptions(optionNames string) bool {
	for _, option := range o.options {
		if !isInList(option.name, optionNames) {
			return false
		}
	}
	return !o.hasUnknown
}

func (o parsedArgs) getValues(optionNames string) (values []string) {
	for _, option := range o.options {
		if option.matchesAny(optionNames) {
			values = append(values, option.value)
		}
	}
	return values
}
